package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import javax.jms.Connection;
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
