package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.ClassRule;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** The bundled `mask`, on the user of these tests. */
public class MaskTest extends JmsFixture {
    @ClassRule
    public static final Sluice BROKER = new Sluice("""
            [[interceptor]]
            name = "mask"
            plugin = "mask"
            users = ["guest"]
            config = { redact = ["header:card", "json:/card"] }
            """);

    private static final String MASKED = "{\"card\":\"***\"}";

    public MaskTest() {
        super(BROKER);
    }

    @Test
    public void aBrowserAndAConsumerGetMaskedMessages() throws Exception {
        send(session, queue, "{\"card\":4111}", Map.of("card", 4111));
        assertEquals(List.of(MASKED), browse(queue));
        assertEquals("***", assertNext(session.createConsumer(queue), MASKED).getObjectProperty("card"));
    }

    @Test
    public void aMapIsWithheld() throws Exception {
        MapMessage map = session.createMapMessage();
        map.setInt("card", 4111);
        send(session, queue, map);
        BytesMessage got = (BytesMessage) next(session.createConsumer(queue));
        assertEquals(List.of(0L, "body"), List.of(got.getBodyLength(), got.getStringProperty("x-masked")));
    }

    @Test
    public void noSelectorNamesAMaskedHeader() {
        for (ThrowingRunnable selection : List.<ThrowingRunnable>of(
                () -> session.createConsumer(queue, "card > 4000"),
                () -> session.createConsumer(new ActiveMQTopic(name), "card > 4000"),
                () -> session.createBrowser(queue, "card > 4000").getEnumeration())) {
            String refusal = assertThrows(JMSException.class, selection).getMessage();
            assertTrue(refusal, refusal.contains("is masked"));
        }
    }
}
