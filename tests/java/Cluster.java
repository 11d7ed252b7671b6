package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.junit.rules.ExternalResource;

/** Three nodes with one config. A node's name is its place in the list. */
final class Cluster extends ExternalResource {
    final List<Sluice> nodes = new ArrayList<>();

    private final List<String> addresses = new ArrayList<>();

    Cluster(String config) {
        // The ports are held together, so that they differ.
        try (ServerSocket one = freePort(); ServerSocket two = freePort(); ServerSocket three = freePort()) {
            List.of(one, two, three).forEach(socket -> addresses.add("127.0.0.1:" + socket.getLocalPort()));
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
        for (String address : addresses) {
            nodes.add(new Sluice(config + """
                    [cluster]
                    name = "%d"
                    listen = "%s"
                    secret = "a secret that is only for tests"
                    election_timeout = "3s"
                    """.formatted(nodes.size(), address)));
        }
    }

    /** Below those that the system hands out, so that no connection takes it before its node has started. */
    private static ServerSocket freePort() throws IOException {
        while (true) {
            try {
                int port = ThreadLocalRandom.current().nextInt(10_000, 16_000);
                return new ServerSocket(port, 0, InetAddress.getLoopbackAddress());
            } catch (BindException taken) {
                continue;
            }
        }
    }

    @Override
    protected void before() throws Exception {
        for (Sluice node : nodes) {
            node.install();
            boolean isFirst = node == nodes.get(0);
            Sluice.waitFor("a node to become a member",
                    () -> isFirst ? node.run("cluster", "init") : node.run("cluster", "join", addresses.get(0)));
            node.launch();
        }
        Sluice.waitFor("three voters in each group", () -> {
            List<JsonNode> voters = groups().findValues("voter");
            return voters.size() == 2 * nodes.size() && voters.stream().allMatch(JsonNode::booleanValue);
        });
    }

    @Override
    protected void after() {
        nodes.forEach(Sluice::after);
    }

    private JsonNode groups() throws IOException {
        return nodes.get(0).http("GET", "sluice/v1/cluster", null).get("groups");
    }

    /** Of the vhost `/`. */
    Sluice leader() throws Exception {
        Sluice.waitFor("a leader", () -> groups().at("/1/leader").isTextual());
        return nodes.get(Integer.parseInt(groups().at("/1/leader").textValue()));
    }

    void transfer(Sluice to) throws Exception {
        Sluice.waitFor("a transfer", () -> to.run("cluster", "transfer", Integer.toString(nodes.indexOf(to))));
    }

    String url() {
        return Sluice.failoverUrl(nodes.stream().map(Sluice::url).toArray(String[]::new));
    }
}
