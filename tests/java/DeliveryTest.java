package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;

/** Acks, transactions, flow, and what a refusal does to them. */
public class DeliveryTest extends JmsFixture {
    @ClassRule
    public static final Sluice BROKER = new Sluice(
            Sluice.interceptor("schema", "checked", "schema = { type = \"object\" }") + """
            [[queue]]
            name = "full"
            arguments = { x-max-length = 0, x-overflow = "reject-publish" }
            [[queue]]
            name = "mortal"
            arguments = { x-dead-letter-exchange = "", x-dead-letter-routing-key = "grave" }
            [[queue]]
            name = "grave"
            """);

    private static final Queue CHECKED = new ActiveMQQueue("checked");
    private static final String NO_REDELIVERY = "jms.redeliveryPolicy.maximumRedeliveries=0";

    public DeliveryTest() {
        super(BROKER);
    }

    private static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
    }

    @Test
    public void onlyWhatTheApplicationSawCountsAsDelivered() throws Exception {
        send(session, queue, "acked", "seen", "prefetched");
        for (int count = 1; count <= 2; count++) {
            Session reader = session("", Session.CLIENT_ACKNOWLEDGE);
            MessageConsumer consumer = reader.createConsumer(queue);
            if (count == 1) {
                assertNext(consumer, "acked").acknowledge();
            }
            assertEquals(count, assertNext(consumer, "seen").getIntProperty("JMSXDeliveryCount"));
            reader.close();
            Sluice.waitFor("their return", () -> browse(queue).size() == 2);
        }
        MessageConsumer consumer = session.createConsumer(queue);
        assertTrue(assertNext(consumer, "seen").getJMSRedelivered());
        assertFalse(assertNext(consumer, "prefetched").getJMSRedelivered());
    }

    @Test
    public void theCountGoesOnFromTheClientsOwnRedeliveries() throws Exception {
        send(session, queue, "job");
        int count = 0;
        for (int rollbacks : new int[] {3, 1, 2}) {
            Session worker = session("jms.redeliveryPolicy.initialRedeliveryDelay=0", Session.SESSION_TRANSACTED);
            MessageConsumer consumer = worker.createConsumer(queue);
            for (int turn = 0; turn < rollbacks; turn++) {
                assertEquals(++count, assertNext(consumer, "job").getIntProperty("JMSXDeliveryCount"));
                worker.rollback();
            }
            worker.close();
        }
    }

    @Test
    public void everyModeGetsPastItsPrefetch() throws Exception {
        for (int mode = Session.SESSION_TRANSACTED; mode <= ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE; mode++) {
            for (int prefetch : new int[] {0, 1, 16}) {
                Session both = session("jms.prefetchPolicy.all=" + prefetch, Session.SESSION_TRANSACTED);
                send(both, queue, numbers(40));
                both.commit();
                Session reader = session("jms.sendAcksAsync=false&jms.prefetchPolicy.all=" + prefetch, mode);
                MessageConsumer consumer = reader.createConsumer(queue);
                List<Message> all = new ArrayList<>();
                for (String text : numbers(40)) {
                    all.add(assertNext(consumer, text));
                }
                Collections.reverse(all);
                for (Message message : all) {
                    message.acknowledge();
                }
                if (reader.getTransacted()) {
                    reader.commit();
                }
                close();
                open();
                assertEquals("mode " + mode + ", prefetch " + prefetch, List.of(), drain(queue));
            }
        }
    }

    @Test
    public void aPullEndsWithItsTimeOrItsMessage() throws Exception {
        MessageConsumer consumer = session("jms.prefetchPolicy.all=0", Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        assertNull(consumer.receive(50));
        send(session, queue, "a", "b");
        assertNext(consumer, "a");
        assertEquals(List.of("b"), drain(queue));
    }

    @Test
    public void aBrowserSeesABacklogInTheOrderOfItsPriorities() throws Exception {
        MessageProducer producer = session.createProducer(queue);
        for (int priority : new int[] {1, 9, 4}) {
            producer.send(session.createTextMessage("p" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        Enumeration<?> urgent = session.createBrowser(queue, "JMSPriority > 1").getEnumeration();
        assertEquals(2, Collections.list(urgent).size());
        assertEquals(List.of("p9", "p4", "p1"), browse(queue));
        assertEquals(List.of("p9", "p4", "p1"), drain(queue));
    }

    @Test
    public void aRefusedCommitUndoesAllAndItsSessionGoesOn() throws Exception {
        send(session, queue, "job");
        Session worker = session("jms.redeliveryPolicy.initialRedeliveryDelay=0", Session.SESSION_TRANSACTED);
        MessageConsumer consumer = worker.createConsumer(queue);
        assertNext(consumer, "job");
        send(worker, CHECKED, "{\"first\": 1}", "[]");
        String text = assertThrows(TransactionRolledBackException.class, worker::commit).getMessage();
        assertTrue(text, text.contains("expected object"));

        assertTrue(assertNext(consumer, "job").getJMSRedelivered());
        send(worker, CHECKED, "{}");
        worker.commit();
        worker.close();
        assertEquals(List.of("{}"), drain(CHECKED));
        assertEquals(List.of(), drain(queue));
    }

    @Test
    public void aRefusedSendIsNeverSilent() throws Exception {
        assertThrows(ResourceAllocationException.class, () -> send(session, new ActiveMQQueue("full"), "a"));
        Connection hasty = connect(broker.url() + "?jms.useAsyncSend=true&jms.producerWindowSize=2048");
        CompletableFuture<JMSException> heard = new CompletableFuture<>();
        hasty.setExceptionListener(heard::complete);
        Session writer = session(hasty, Session.AUTO_ACKNOWLEDGE);
        MessageProducer producer = writer.createProducer(CHECKED);
        for (String number : numbers(20)) {
            producer.send(writer.createTextMessage(number));
        }
        assertTrue(heard.get().getMessage().contains("expected object"));
    }

    @Test
    public void aPoisonMessageGoesToItsDeadLetterExchangeOrElseToTheDlqAndThenIsParked() throws Exception {
        Queue mortal = new ActiveMQQueue("mortal"), dlq = new ActiveMQQueue("ActiveMQ.DLQ");
        send(session, mortal, "one");
        send(session, queue, "other");
        giveUp(mortal, "one");
        giveUp(queue, "other");
        assertNext(session.createConsumer(new ActiveMQQueue("grave")), "one");
        assertTrue(giveUp(dlq, "other").getStringProperty("dlqDeliveryFailureCause").contains("redelivery policy"));
        assertNext(session.createConsumer(new ActiveMQQueue("sluice.failed")), "other");
    }

    private Message giveUp(Queue from, String text) throws JMSException {
        Session worker = session(NO_REDELIVERY, Session.SESSION_TRANSACTED);
        Message message = assertNext(worker.createConsumer(from), text);
        worker.rollback();
        worker.close();
        return message;
    }

    @Test
    public void aSenderAndAConsumerOutliveTheirQueue() throws Exception {
        MessageConsumer consumer = session("", Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        MessageProducer producer = session.createProducer(queue);
        for (String text : List.of("first", "second", "third")) {
            producer.send(session.createTextMessage(text));
            assertNext(consumer, text);
            broker.http("DELETE", "queues/%2F/" + name, null);
        }
    }

    @Test
    public void aScheduledMessageComesOnceForEachRepeatAndBlocksNoOther() throws Exception {
        for (Destination to : List.of(queue, session.createTopic(name))) {
            MessageConsumer consumer = session.createConsumer(to);
            send(session, to, "next year", Map.of("AMQ_SCHEDULED_DELAY", 31_536_000_000L));
            send(session, to, "tick", Map.of("AMQ_SCHEDULED_PERIOD", 20L, "AMQ_SCHEDULED_REPEAT", 2));
            assertEquals(to, assertNext(consumer, "tick", "tick", "tick").getJMSDestination());
            send(session, to, "now");
            assertNext(consumer, "now");
        }
    }
}
