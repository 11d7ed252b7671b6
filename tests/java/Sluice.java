package sluice;

import static org.junit.Assert.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.rules.ExternalResource;

/** The real binary in a folder of its own, on free ports, which it keeps through restarts. */
public class Sluice extends ExternalResource {
    static final long PATIENCE_MS = 60_000;
    static final ObjectMapper JSON = new ObjectMapper();

    private final String config;
    private final Map<String, String> addresses = new HashMap<>();
    private Path folder;
    private Process process;

    public Sluice(String config) {
        this.config = config;
        List.of("amqp", "stomp", "mqtt", "openwire", "http").forEach(key -> addresses.put(key, "127.0.0.1:0"));
    }

    /** An `[[interceptor]]` table for a bundled plugin. */
    static String interceptor(String plugin, String queues, String settings) {
        return "[[interceptor]]\nname = \"%s\"\nplugin = \"%s\"\nqueues = [\"%s\"]\nconfig = { %s }\n"
                .formatted(plugin + "-" + queues.replaceAll("\\W", ""), plugin, queues, settings);
    }

    static String failoverUrl(String... urls) {
        return "failover:(" + String.join(",", urls) + ")?maxReconnectDelay=100";
    }

    static void waitFor(String what, Callable<Boolean> condition) throws Exception {
        long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MS);
        while (!condition.call()) {
            if (System.nanoTime() > end) {
                throw new AssertionError("timed out waiting for " + what);
            }
            Thread.sleep(20);
        }
    }

    @Override
    protected void before() throws Exception {
        install();
        launch();
    }

    /** Makes its folder and its config. */
    void install() throws Exception {
        folder = Files.createTempDirectory("sluice-java");
        Files.writeString(file("sluice.toml"), config);
    }

    Path file(String name) {
        return folder.resolve(name);
    }

    @Override
    protected void after() {
        kill();
        try (Stream<Path> files = Files.walk(folder)) {
            files.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
        } catch (IOException cause) {
            throw new AssertionError(cause);
        }
    }

    private ProcessBuilder command(String... arguments) {
        List<String> words = new ArrayList<>(List.of(Path.of(System.getenv("SLUICE")).toAbsolutePath().toString()));
        words.addAll(List.of(arguments));
        words.addAll(List.of("--config", "sluice.toml"));
        ProcessBuilder command = new ProcessBuilder(words).directory(folder.toFile()).redirectErrorStream(true);
        command.environment().keySet().removeIf(name -> name.startsWith("SLUICE_"));
        return command;
    }

    /** Runs a command of the binary with this broker's config, and says whether it succeeded. */
    boolean run(String... arguments) throws Exception {
        return command(arguments).redirectOutput(file("output").toFile()).start().waitFor() == 0;
    }

    void launch() throws Exception {
        ProcessBuilder command = command("serve").redirectOutput(file("log").toFile());
        addresses.forEach((key, address) -> command.environment().put("SLUICE_LISTEN_" + key.toUpperCase(), address));
        process = command.start();
        waitFor("the broker to serve", () -> log().contains("Sluice is ready") || !process.isAlive());
        if (!process.isAlive()) {
            throw new AssertionError(log());
        }
        for (Matcher line = Pattern.compile("listening for (\\w+) on (\\S+)").matcher(log()); line.find(); ) {
            addresses.put(line.group(1), line.group(2));
        }
        // That one is in the config, and no key of `[listen]`.
        addresses.remove("cluster");
    }

    /** `kill -9`. */
    void kill() {
        if (process != null) {
            process.destroyForcibly().onExit().join();
        }
    }

    void crash() throws Exception {
        kill();
        launch();
    }

    String log() throws IOException {
        return Files.readString(file("log"));
    }

    int port(String listener) {
        return URI.create("tcp://" + addresses.get(listener)).getPort();
    }

    String url() {
        return "tcp://" + addresses.get("openwire");
    }

    /** Calls the HTTP API as `guest`. The body may be null. */
    JsonNode http(String method, String path, Object body) throws IOException {
        return JSON.readTree(call(method, "api/" + path, body));
    }

    void publish(String exchange, String key, String body, Map<String, ?> properties) throws IOException {
        http("POST", "exchanges/%2F/" + exchange + "/publish",
                Map.of("routing_key", key, "payload", body, "payload_encoding", "string", "properties", properties));
    }

    /** The value of a series, which is written with its labels. */
    long metric(String series) throws IOException {
        Matcher line = Pattern.compile("^sluice_" + Pattern.quote(series) + " (\\d+)", Pattern.MULTILINE)
                .matcher(call("GET", "metrics", null));
        assertTrue(series, line.find());
        return Long.parseLong(line.group(1));
    }

    private String call(String method, String path, Object body) throws IOException {
        URI address = URI.create("http://" + addresses.get("http") + "/" + path);
        HttpURLConnection call = (HttpURLConnection) address.toURL().openConnection(java.net.Proxy.NO_PROXY);
        byte[] login = "guest:guest".getBytes(StandardCharsets.UTF_8);
        call.setRequestMethod(method);
        call.setRequestProperty("authorization", "Basic " + Base64.getEncoder().encodeToString(login));
        if (body != null) {
            call.setRequestProperty("content-type", "application/json");
            call.setDoOutput(true);
            JSON.writeValue(call.getOutputStream(), body);
        }
        return new String(call.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    }
}
