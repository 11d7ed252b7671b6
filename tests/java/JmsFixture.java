package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.rules.TestName;
import org.junit.rules.Timeout;

/** Connections that close after their test, and short ways to send and receive. */
public abstract class JmsFixture {
    @Rule
    public final TestName test = new TestName();

    @Rule
    public final Timeout timeout = Timeout.millis(3 * Sluice.PATIENCE_MS);

    final Sluice broker;
    /** The test's own. */
    String name;
    Queue queue;
    /** It acknowledges by itself. */
    Session session;

    private final List<Connection> connections = new ArrayList<>();

    JmsFixture(Sluice broker) {
        this.broker = broker;
    }

    @Before
    public void open() throws JMSException {
        name = test.getMethodName();
        queue = new ActiveMQQueue(name);
        session = session(connect(url()), Session.AUTO_ACKNOWLEDGE);
    }

    String url() {
        return broker.url();
    }

    @After
    public void close() {
        for (Connection connection : connections) {
            try {
                connection.close();
            } catch (JMSException broken) {
                // The test has cut it off.
            }
        }
        connections.clear();
    }

    /** Starts it, and closes it after the test. */
    <C extends Connection> C keep(C connection) throws JMSException {
        connections.add(connection);
        connection.start();
        return connection;
    }

    Connection connect(String url) throws JMSException {
        return keep(new ActiveMQConnectionFactory("guest", "guest", url).createConnection());
    }

    static Session session(Connection connection, int mode) throws JMSException {
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** On a connection of its own, whose URL has these options. */
    Session session(String options, int mode) throws JMSException {
        return session(connect(broker.url() + (options.isEmpty() ? "" : "?" + options)), mode);
    }

    static void send(Session session, Destination to, Message message) throws JMSException {
        MessageProducer producer = session.createProducer(to);
        producer.send(message);
        producer.close();
    }

    static void send(Session session, Destination to, String text, Map<String, ?> properties) throws JMSException {
        Message message = session.createTextMessage(text);
        for (Map.Entry<String, ?> property : properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue());
        }
        send(session, to, message);
    }

    static void send(Session session, Destination to, String... texts) throws JMSException {
        for (String text : texts) {
            send(session, to, text, Map.of());
        }
    }

    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(Sluice.PATIENCE_MS);
        assertNotNull("no message came", message);
        return message;
    }

    /** Returns the last of them. */
    static Message assertNext(MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = next(consumer);
            assertEquals(text, ((TextMessage) message).getText());
        }
        return message;
    }

    List<String> browse(Queue from) throws JMSException {
        List<String> texts = new ArrayList<>();
        QueueBrowser browser = session.createBrowser(from);
        for (Object message : Collections.list((Enumeration<?>) browser.getEnumeration())) {
            texts.add(((TextMessage) message).getText());
        }
        browser.close();
        return texts;
    }

    /** Takes all that is ready. A consumer without prefetch asks the broker each time, so this waits for nothing. */
    List<String> drain(Queue from) throws JMSException {
        MessageConsumer consumer =
                session.createConsumer(new ActiveMQQueue(from.getQueueName() + "?consumer.prefetchSize=0"));
        List<String> texts = new ArrayList<>();
        for (Message message; (message = consumer.receiveNoWait()) != null; ) {
            texts.add(((TextMessage) message).getText());
        }
        consumer.close();
        return texts;
    }
}
