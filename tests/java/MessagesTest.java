package sluice;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.ObjectMessage;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.ClassRule;
import org.junit.Test;

/** What a message carries: back to JMS, to other protocols, and to plugins. */
public class MessagesTest extends JmsFixture {
    @ClassRule
    public static final Sluice BROKER = new Sluice("[limits]\nmessage_size = \"1MiB\"\n"
            + Sluice.interceptor("dedup", "once.*", "key = \"json:/id\"")
            + Sluice.interceptor("replace", "latest.*", "key = \"header:symbol\""));

    private static final String RARE_TEXT = "NUL \0, \u00e9, \ud83d\ude80";
    private static final String ODD_TEXT = RARE_TEXT + " and half of that: \ud83d.";
    private static final List<String> PLAIN_AND_PACKED = List.of("", "jms.useCompression=true");

    public MessagesTest() {
        super(BROKER);
    }

    private <M extends Message> M passed(Session sender, M message, Class<M> kind) throws JMSException {
        send(sender, queue, message);
        return kind.cast(take(queue));
    }

    private Message take(Destination from) throws JMSException {
        MessageConsumer consumer = session.createConsumer(from);
        Message message = next(consumer);
        consumer.close();
        return message;
    }

    @Test
    public void everyKindOfBodyReturnsAsItWasSentPackedOrNot() throws Exception {
        for (String options : PLAIN_AND_PACKED) {
            Session sender = session(options, Session.AUTO_ACKNOWLEDGE);
            for (String text : new String[] {ODD_TEXT, ODD_TEXT.repeat(4000), "", null}) {
                assertEquals(text, passed(sender, sender.createTextMessage(text), TextMessage.class).getText());
            }

            BytesMessage bytes = sender.createBytesMessage();
            bytes.writeLong(-7);
            bytes = passed(sender, bytes, BytesMessage.class);
            assertEquals(List.of(8L, -7L), List.of(bytes.getBodyLength(), bytes.readLong()));

            for (String key : List.of("short", "long".repeat(100))) {
                MapMessage map = sender.createMapMessage();
                map.setObject(key, Map.of("inner", List.of('c', 1.5f, ODD_TEXT)));
                map.setBytes("raw", new byte[] {0, -1});
                map.setString("long", "x".repeat(70_000));
                map = passed(sender, map, MapMessage.class);
                assertEquals(70_000, map.getString("long").length());
                assertEquals(Map.of("inner", List.of('c', 1.5f, ODD_TEXT)), map.getObject(key));
                assertArrayEquals(new byte[] {0, -1}, map.getBytes("raw"));
            }

            StreamMessage stream = sender.createStreamMessage();
            stream.writeShort((short) 3);
            stream.writeString(null);
            stream = passed(sender, stream, StreamMessage.class);
            assertEquals((short) 3, stream.readObject());
            assertNull(stream.readObject());

            assertEquals("it", passed(sender, sender.createObjectMessage("it"), ObjectMessage.class).getObject());
            assertFalse(passed(sender, sender.createMessage(), Message.class) instanceof BytesMessage);
        }
    }

    @Test
    public void propertiesAndHeadersReturnAsTheyWereSentAndNoneIsAdded() throws Exception {
        Map<String, Object> properties = Map.of("flag", true, "byte", (byte) -1, "short", (short) 2, "int", 3,
                "long", 4L, "float", 0.1f, "double", 0.2, "text", RARE_TEXT, "CC", "ann@example.com", "x-jms-body", 7);
        Message sent = session.createTextMessage("order");
        for (String key : properties.keySet()) {
            sent.setObjectProperty(key, properties.get(key));
        }
        sent.setJMSCorrelationID("c".repeat(300));
        sent.setJMSType("t".repeat(300));
        sent.setJMSReplyTo(new ActiveMQTopic("a/b.c"));
        session.createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 8, 600_000);

        String selector = "JMSTimestamp = " + sent.getJMSTimestamp() + " AND JMSCorrelationID LIKE 'cc%'";
        Message got = next(session.createConsumer(queue, selector));
        Map<Object, Object> found = new HashMap<>();
        for (Object key : Collections.list((Enumeration<?>) got.getPropertyNames())) {
            found.put(key, got.getObjectProperty((String) key));
        }
        assertEquals(properties, found);
        assertEquals(headers(sent), headers(got));
    }

    @Test
    public void aSelectorSeesTheExpirationAndTheAttempts() throws Exception {
        Message timed = session.createTextMessage("timed");
        send(session, queue, "tried", "new");
        session.createProducer(queue).send(timed, DeliveryMode.PERSISTENT, 4, 600_000);
        Session failing = session("", Session.CLIENT_ACKNOWLEDGE);
        assertNext(failing.createConsumer(queue), "tried");
        failing.close();
        String first = "NOT JMSRedelivered AND JMSXDeliveryCount = 1 AND JMSExpiration = ";
        assertNext(session.createConsumer(queue, first + timed.getJMSExpiration()), "timed");
        assertNext(session.createConsumer(queue, first + 0), "new");
        assertNext(session.createConsumer(queue, "JMSRedelivered = TRUE AND JMSXDeliveryCount = 2"), "tried");
    }

    private static List<Object> headers(Message it) throws JMSException {
        return List.of(it.getJMSMessageID(), it.getJMSTimestamp(), it.getJMSExpiration(), it.getJMSCorrelationID(),
                it.getJMSType(), it.getJMSReplyTo(), it.getJMSPriority(), it.getJMSDeliveryMode(),
                it.getJMSDestination());
    }

    @Test
    public void otherProtocolsSeePlainTextAndTypedHeaders() throws Exception {
        Session sender = session("jms.useCompression=true", Session.AUTO_ACKNOWLEDGE);
        Message sent = sender.createTextMessage("\ud83d\ude80 launched");
        sent.setIntProperty("stage", 2);
        sent.setJMSReplyTo(new ActiveMQQueue("answers"));
        send(sender, queue, sent);

        Map<String, ?> get = Map.of("count", 1, "ackmode", "ack_requeue_false", "encoding", "auto");
        JsonNode got = broker.http("POST", "queues/%2F/" + name + "/get", get).get(0);
        assertEquals("\ud83d\ude80 launched", got.get("payload").textValue());
        assertEquals(2, got.at("/properties/headers/stage").intValue());
        assertEquals("answers", got.at("/properties/reply_to").textValue());
        assertEquals(sent.getJMSMessageID(), got.at("/properties/message_id").textValue());
    }

    @Test
    public void anotherProtocolsMessageIsTextIfItsTypeSaysSo() throws Exception {
        MessageConsumer consumer = session.createConsumer(queue);
        broker.publish("amq.default", name, "{}", Map.of("content_type", "application/json", "message_id", "m1",
                "reply_to", "/topic/a.b", "headers", Map.of("tries", 3)));
        broker.publish("amq.default", name, "raw", Map.of());
        Message first = assertNext(consumer, "{}");
        assertEquals(List.of("ID:m1", new ActiveMQTopic("a.b"), 3L, 4), List.of(first.getJMSMessageID(),
                first.getJMSReplyTo(), first.getObjectProperty("tries"), first.getJMSPriority()));
        byte[] body = new byte[3];
        ((BytesMessage) next(consumer)).readBytes(body);
        assertEquals("raw", new String(body, StandardCharsets.UTF_8));
        consumer.close();
        assertEquals(List.of(), drain(queue));
    }

    @Test
    public void aNameThatJavaCannotReadCostsNoConnection() throws Exception {
        MessageConsumer consumer = session.createConsumer(new ActiveMQTopic(">"));
        for (String key : List.of("", "a?%zz=%", "a,topic://")) {
            broker.publish("amq.topic", key, "odd", Map.of("content_type", "text/plain", "reply_to", key));
            assertNext(consumer, "odd");
        }
    }

    @Test
    public void keysWorkOnATextMessageAndItsProperties() throws Exception {
        ActiveMQQueue once = new ActiveMQQueue("once.invoices"), latest = new ActiveMQQueue("latest.prices");
        for (String options : PLAIN_AND_PACKED) {
            Session sender = session(options, Session.AUTO_ACKNOWLEDGE);
            send(sender, once, "{\"id\": \"\ud83d\ude80\"}", "{\"id\": 8}");
            send(sender, latest, "price " + options, Map.of("symbol", 7));
        }
        assertEquals(List.of("{\"id\": \"\ud83d\ude80\"}", "{\"id\": 8}"), drain(once));
        assertEquals(List.of("price jms.useCompression=true"), drain(latest));
    }

    @Test
    public void aMessageThatIsTooLargeIsRefusedAndTheConnectionGoesOn() throws Exception {
        String large = "x".repeat(3 << 20);
        for (String options : PLAIN_AND_PACKED) {
            Session sender = session(options, Session.AUTO_ACKNOWLEDGE);
            assertThrows(ResourceAllocationException.class, () -> send(sender, queue, large));
            send(sender, queue, "small");
        }
        Session writer = session("", Session.SESSION_TRANSACTED);
        send(writer, queue, "undone", large);
        assertTrue(assertThrows(TransactionRolledBackException.class, writer::commit).getMessage().contains("larger"));
        assertEquals(List.of("small", "small"), drain(queue));
    }
}
