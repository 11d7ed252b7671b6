package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.FutureTask;
import javax.jms.Connection;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;

/** `failover:` URLs, through cut lines and crashes. */
public class FailoverTest extends JmsFixture {
    @ClassRule
    public static final Sluice BROKER = new Sluice("[[queue]]\nname = \"listed\"\n");

    public FailoverTest() {
        super(BROKER);
    }

    @Test
    public void aSendThatIsRepeatedIsStoredOnceEvenAfterACrash() throws Exception {
        for (boolean crashes : new boolean[] {false, true}) {
            try (Relay relay = new Relay(broker.port("openwire"))) {
                Connection roaming = connect(relay.url());
                Session writer = session(roaming, Session.AUTO_ACKNOWLEDGE);
                MessageProducer producer = writer.createProducer(queue);
                Connection watcher = connect(broker.url());
                MessageConsumer consumer = session(watcher, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
                relay.mute();
                FutureTask<?> sending = Relay.inBackground(() -> {
                    producer.send(writer.createTextMessage("once"));
                    return null;
                });
                assertNext(consumer, "once");
                watcher.close();
                if (crashes) {
                    broker.crash();
                    open();
                }
                relay.cut();
                sending.get();
                producer.send(writer.createTextMessage("next"));
                roaming.close();
                assertEquals(List.of("once", "next"), drain(queue));
            }
        }
    }

    @Test
    public void aClientThatComesBackDisplacesItsOldConnection() throws Exception {
        try (Relay relay = new Relay(broker.port("openwire"))) {
            Connection roaming = connect(relay.url() + "&jms.clientID=" + name);
            Session reader = session(roaming, Session.AUTO_ACKNOWLEDGE);
            Queue inbox = reader.createTemporaryQueue();
            MessageConsumer replies = reader.createConsumer(inbox);
            MessageConsumer news = reader.createDurableSubscriber(reader.createTopic(name), "news");
            relay.cut();
            send(session, session.createTopic(name), "news");
            assertNext(news, "news");
            send(reader, inbox, "reply");
            assertNext(replies, "reply");
            roaming.close();
        }
    }

    @Test
    public void aTransactionWhoseMessageWentToAnotherDoesNotCommit() throws Exception {
        Queue out = new ActiveMQQueue(name + ".out");
        send(session, queue, "job");
        try (Relay relay = new Relay(broker.port("openwire"))) {
            Connection roaming = connect(relay.url());
            Session worker = session(roaming, Session.SESSION_TRANSACTED);
            assertNext(worker.createConsumer(queue), "job");
            send(worker, out, "result");
            MessageConsumer rival = session.createConsumer(new ActiveMQQueue(name + "?consumer.priority=9"));
            relay.cut();
            assertNext(rival, "job");
            assertThrows(TransactionRolledBackException.class, worker::commit);
            roaming.close();
        }
        assertEquals(List.of(), drain(out));
    }

    @Test
    public void noMessageIsTakenForOneThatTheClientHasSeen() throws Exception {
        Connection roaming = connect(Sluice.failoverUrl(broker.url()));
        MessageConsumer consumer = session(roaming, Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        Set<String> ids = new HashSet<>();
        for (String text : List.of("in the queue", "in the queue that was made again")) {
            broker.publish("amq.default", name, text, Map.of("content_type", "text/plain"));
            assertTrue(ids.add(assertNext(consumer, text).getJMSMessageID()));
            broker.http("DELETE", "queues/%2F/" + name, null);
            broker.http("PUT", "queues/%2F/" + name, Map.of("durable", true));
        }
        // Two copies of one message, as a plugin or a dead letter makes them.
        broker.http("POST", "bindings/%2F/e/amq.topic/q/" + name, Map.of("routing_key", name));
        Message sent = session.createTextMessage("copy");
        send(session, new ActiveMQQueue(name + ",topic://" + name), sent);
        assertEquals(sent.getJMSMessageID(), assertNext(consumer, "copy", "copy").getJMSMessageID());
    }

    @Test
    public void aCrashFlagsWhatMayHaveBeenDelivered() throws Exception {
        send(session, queue, "job");
        assertNext(session("", Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "job");
        broker.crash();
        open();
        assertTrue(assertNext(session.createConsumer(queue), "job").getJMSRedelivered());
    }

    @Test
    public void aScheduleOutlastsACrashAlsoInAQueueOfTheConfig() throws Exception {
        Queue listed = new ActiveMQQueue("listed");
        send(session, listed, "next year", Map.of("AMQ_SCHEDULED_DELAY", 31_536_000_000L));
        send(session, listed, "now");
        broker.crash();
        open();
        assertEquals(List.of("now"), drain(listed));
        assertEquals(1, broker.http("GET", "queues/%2F/listed", null).get("messages").intValue());
    }
}
