// An OpenID provider on loopback. Usage: node issuer.js PORT FOLDER KEY...
//
// A key is named for its kind, as `rsa-1` or `ed25519`. It is made in FOLDER when it is first named, and the first of a
// kind signs. A request's `resource` says in its query which token it wants: `alg`, `ttl`, and `claims` to override.

import { generateKeyPairSync } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, folder, ...names] = process.argv.slice(2);
const KINDS = {
  rsa: ["rsa", { modulusLength: 2048 }],
  p256: ["ec", { namedCurve: "P-256" }],
  p384: ["ec", { namedCurve: "P-384" }],
  ed25519: ["ed25519"],
};
const ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

function key(kid) {
  const file = `${folder}/${kid}.json`;
  if (!existsSync(file)) {
    const { privateKey } = generateKeyPairSync(...KINDS[kid.split("-")[0]]);
    writeFileSync(file, JSON.stringify({ ...privateKey.export({ format: "jwk" }), kid }));
  }
  return JSON.parse(readFileSync(file));
}

function resourceServer(context, resource) {
  const wanted = new URL(resource).searchParams;
  return {
    audience: "sluice",
    scope: wanted.get("scope") ?? context.oidc.params.scope ?? "",
    accessTokenTTL: Number(wanted.get("ttl") ?? 600),
    accessTokenFormat: "jwt",
    jwt: { sign: { alg: wanted.get("alg") ?? "RS256" } },
  };
}

function override(context, _token, { payload }) {
  const claims = new URL(context.oidc.params.resource).searchParams.get("claims");
  for (const [name, value] of Object.entries(JSON.parse(claims ?? "{}"))) payload[name] = value ?? undefined;
}

// A native client may come back to any port of loopback.
const browser = {
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/"],
  grant_types: ["authorization_code", "refresh_token"],
};

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "app", client_secret: "app", grant_types: ["client_credentials"], response_types: [] },
    { ...browser, client_id: "console", token_endpoint_auth_method: "none" },
    { ...browser, client_id: "private console", client_secret: "a secret: 100%" },
  ],
  jwks: { keys: names.map(key) },
  enabledJWA: { idTokenSigningAlgValues: ALGORITHMS },
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: resourceServer },
  },
  formats: { customizers: { jwt: override } },
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
});
provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params.grant_type}`));
provider.use((context, next) => {
  console.log(`asked ${context.path}`);
  return next();
});
provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
