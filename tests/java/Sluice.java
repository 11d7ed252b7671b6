package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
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
public final class Sluice extends ExternalResource {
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
        folder = Files.createTempDirectory("sluice-java");
        Files.writeString(folder.resolve("sluice.toml"), config);
        launch();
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

    void launch() throws Exception {
        String binary = Path.of(System.getenv("SLUICE")).toAbsolutePath().toString();
        ProcessBuilder command = new ProcessBuilder(binary, "serve", "--config", "sluice.toml");
        command.environment().keySet().removeIf(name -> name.startsWith("SLUICE_"));
        addresses.forEach((key, address) -> command.environment().put("SLUICE_LISTEN_" + key.toUpperCase(), address));
        command.directory(folder.toFile()).redirectErrorStream(true).redirectOutput(folder.resolve("log").toFile());
        process = command.start();
        waitFor("the broker to serve", () -> log().contains("Sluice is ready") || !process.isAlive());
        if (!process.isAlive()) {
            throw new AssertionError(log());
        }
        for (Matcher line = Pattern.compile("listening for (\\w+) on (\\S+)").matcher(log()); line.find(); ) {
            addresses.put(line.group(1), line.group(2));
        }
    }

    /** `kill -9`. */
    void kill() {
        process.destroyForcibly().onExit().join();
    }

    void crash() throws Exception {
        kill();
        launch();
    }

    String log() throws IOException {
        return Files.readString(folder.resolve("log"));
    }

    int port(String listener) {
        return URI.create("tcp://" + addresses.get(listener)).getPort();
    }

    String url() {
        return "tcp://" + addresses.get("openwire");
    }

    /** Calls the HTTP API as `guest`. The body may be null. */
    JsonNode http(String method, String path, Object body) throws IOException {
        URI address = URI.create("http://" + addresses.get("http") + "/api/" + path);
        HttpURLConnection call = (HttpURLConnection) address.toURL().openConnection(java.net.Proxy.NO_PROXY);
        byte[] login = "guest:guest".getBytes(StandardCharsets.UTF_8);
        call.setRequestMethod(method);
        call.setRequestProperty("authorization", "Basic " + Base64.getEncoder().encodeToString(login));
        if (body != null) {
            call.setRequestProperty("content-type", "application/json");
            call.setDoOutput(true);
            JSON.writeValue(call.getOutputStream(), body);
        }
        return JSON.readTree(call.getInputStream());
    }
}
