package sluice;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Sends a text that wants an answer, bytes and a map to the topic `from.jms`, and prints the first. Then it prints each
 * answer and each message of the topic `to.jms`, as a line of JSON, and answers those that ask.
 */
public final class Peer {
    private static final Map<String, Object> PROPERTIES = Map.of("flag", true, "byte", (byte) 1, "short", (short) 2,
            "int", 3, "long", 1L << 40, "double", 0.5, "text", "\ud83d\ude80");

    private Peer() {}

    public static void main(String[] arguments) throws Exception {
        Connection connection = new ActiveMQConnectionFactory("guest", "guest", arguments[0]).createConnection();
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Queue answers = session.createTemporaryQueue();
        MessageConsumer inbox =
                session.createConsumer(session.createTopic("to.jms,temp-queue://" + answers.getQueueName()));
        MessageProducer producer = session.createProducer(null);

        Message text = session.createTextMessage("gr\u00fc\u00dfe \ud83d\ude80");
        for (String name : PROPERTIES.keySet()) {
            text.setObjectProperty(name, PROPERTIES.get(name));
        }
        text.setJMSCorrelationID("c");
        text.setJMSType("greeting");
        text.setJMSReplyTo(answers);
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(new byte[] {0, 1, 2});
        MapMessage map = session.createMapMessage();
        map.setInt("n", 7);
        for (Message message : List.of(text, bytes, map)) {
            producer.send(session.createTopic("from.jms"), message, DeliveryMode.PERSISTENT, 7, 600_000);
        }
        print(text);

        for (Message message; (message = inbox.receive()) != null; ) {
            print(message);
            if (message.getJMSReplyTo() != null) {
                producer.send(message.getJMSReplyTo(), session.createTextMessage("jms"));
            }
        }
    }

    private static void print(Message message) throws Exception {
        Map<Object, Object> properties = new HashMap<>(), line = new HashMap<>();
        for (Object name : Collections.list((Enumeration<?>) message.getPropertyNames())) {
            Object value = message.getObjectProperty((String) name);
            properties.put(name, List.of(value.getClass().getSimpleName(), value));
        }
        line.put("properties", properties);
        line.put("body", body(message));
        line.put("id", message.getJMSMessageID());
        line.put("correlation", message.getJMSCorrelationID());
        line.put("type", message.getJMSType());
        line.put("priority", message.getJMSPriority());
        line.put("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
        line.put("timestamp", message.getJMSTimestamp());
        line.put("expires", message.getJMSExpiration());
        System.out.println(new ObjectMapper().writeValueAsString(line));
    }

    private static List<Object> body(Message message) throws JMSException {
        if (message instanceof TextMessage text) {
            return List.of("text", text.getText());
        }
        if (message instanceof MapMessage map) {
            return List.of("map", map.getObject("n"));
        }
        byte[] bytes = new byte[(int) ((BytesMessage) message).getBodyLength()];
        ((BytesMessage) message).readBytes(bytes);
        return List.of("bytes", new String(bytes, StandardCharsets.UTF_8));
    }
}
