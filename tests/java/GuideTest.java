package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Runs the example of "Moving from ActiveMQ", as the page has it. */
public class GuideTest {
    @Rule
    public final Sluice broker = new Sluice(block("toml"));

    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();

    public GuideTest() throws IOException {}

    private static String block(String language) throws IOException {
        String page = Files.readString(Path.of("docs/activemq.md"));
        Matcher block = Pattern.compile("```" + language + "\n(.*?)```", Pattern.DOTALL).matcher(page);
        assertTrue(block.find());
        return block.group(1);
    }

    @Test
    public void theExamplePrintsWhatThePageSays() throws Exception {
        Path source = folder.getRoot().toPath().resolve("Prices.java");
        Files.writeString(source, block("java").replace("tcp://127.0.0.1:61616", broker.url()));
        Process example = new ProcessBuilder("java", "-XX:TieredStopAtLevel=1", source.toString())
                .redirectErrorStream(true)
                .start();
        assertEquals(block("text"), new String(example.getInputStream().readAllBytes(), StandardCharsets.UTF_8));
        assertEquals(0, example.waitFor());
    }
}
