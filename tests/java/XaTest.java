package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.XASession;
import javax.sql.XAConnection;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.derby.jdbc.EmbeddedXADataSource;
import org.junit.ClassRule;
import org.junit.Test;

/** XA with the chain and a database, through crashes and cut lines. */
public class XaTest extends XaFixture {
    static final String PRICES = Sluice.interceptor("dedup", "prices.*", "key = \"json:/tick\", until = \"window\"")
            + Sluice.interceptor("replace", "prices.*", "key = \"header:symbol\"");

    @ClassRule
    public static final Sluice BROKER = new Sluice(PRICES + """
            [[queue]]
            name = "full"
            arguments = { x-max-length = 0, x-overflow = "reject-publish" }
            [[interceptor]]
            name = "jobs"
            plugin = "dedup"
            queues = ["jobs"]
            [[interceptor]]
            name = "strict"
            plugin = "dedup"
            queues = ["strict"]
            config = { duplicate = "nack" }
            """);

    public XaTest() {
        super(BROKER);
    }

    static String tick(int number, int price) {
        return "{\"tick\": %d, \"price\": %d}".formatted(number, price);
    }

    static void quote(Session session, Queue to, String symbol, String tick) throws JMSException {
        send(session, to, tick, Map.of("symbol", symbol));
    }

    private static List<String> bookings(Statement sql) throws SQLException {
        List<String> jobs = new ArrayList<>();
        try (ResultSet rows = sql.executeQuery("SELECT job FROM bookings")) {
            while (rows.next()) {
                jobs.add(rows.getString(1));
            }
        }
        return jobs;
    }

    @Test
    public void eachEffectHappensOnceThoughTheBrokerIsKilledBetweenPrepareAndCommit() throws Exception {
        EmbeddedXADataSource derby = new EmbeddedXADataSource();
        derby.setDatabaseName("memory:" + name);
        derby.setCreateDatabase("create");
        XAConnection database = derby.getXAConnection();
        java.sql.Connection tables = database.getConnection();
        tables.createStatement().execute("CREATE TABLE bookings (job VARCHAR(20))");
        Queue prices = new ActiveMQQueue("prices.booked"), audit = new ActiveMQQueue(name + ".audit");
        send(session, queue, "close of day");
        quote(session, prices, "ACME", tick(1, 10));
        quote(session, prices, "INIT", tick(2, 70));

        XASession worker = xaSession(broker.url());
        prepare(database.getXAResource(), xid("database"),
                () -> tables.createStatement().execute("INSERT INTO bookings VALUES ('close of day')"));
        prepare(worker.getXAResource(), xid("broker"), () -> {
            assertNext(worker.createConsumer(queue), "close of day");
            quote(worker, prices, "ACME", tick(3, 11));
            quote(worker, prices, "ACME", tick(4, 12));
            // Duplicates, of a stored tick and of one of this branch, whose stale prices must replace nothing.
            quote(worker, prices, "ACME", tick(1, 10));
            quote(worker, prices, "ACME", tick(3, 11));
            quote(worker, prices, "NEWS", tick(5, 30));
            send(worker, audit, "booked");
        });
        quote(session, prices, "NEWS", tick(5, 30));

        broker.crash();
        open();
        assertEquals(List.of(List.of(), List.of()), List.of(drain(queue), drain(audit)));
        assertEquals(List.of(tick(1, 10), tick(2, 70)), browse(prices));
        assertEquals(1, broker.metric("vhost_xa_in_doubt{vhost=\"/\"}"));
        for (XAResource resource : List.of(xaSession(broker.url()).getXAResource(), database.getXAResource())) {
            assertEquals(1, inDoubt(resource).size());
            resource.commit(inDoubt(resource).get(0), false);
        }

        broker.crash();
        open();
        XAResource again = xaSession(broker.url()).getXAResource();
        assertEquals(List.of(), inDoubt(again));
        assertFails(XAException.XAER_NOTA, () -> again.commit(xid("broker"), false));
        quote(session, prices, "ACME", tick(3, 11));
        assertEquals(List.of(tick(4, 12), tick(2, 70), tick(5, 30)), drain(prices));
        assertEquals(List.of(List.of(), List.of("booked")), List.of(drain(queue), drain(audit)));
        assertEquals(List.of("close of day"), bookings(tables.createStatement()));
        assertEquals(List.of(), drain(new ActiveMQQueue("sluice.failed")));
        database.close();
    }

    @Test
    public void aSecondSenderOfAPreparedKeyGetsInIfTheFirstRollsBack() throws Exception {
        Queue prices = new ActiveMQQueue("prices.contested");
        XASession first = xaSession(broker.url());
        prepare(first.getXAResource(), xid("first"), () -> quote(first, prices, "ACME", tick(1, 10)));
        quote(session, prices, "ACME", tick(1, 11));
        broker.crash();
        open();
        assertEquals(List.of(), drain(prices));
        xaSession(broker.url()).getXAResource().rollback(xid("first"));
        assertNext(session.createConsumer(prices), tick(1, 11));
    }

    @Test
    public void aPluginOrAFullQueueVetoesAtPrepare() throws Exception {
        send(session, new ActiveMQQueue("strict"), "taken");
        send(session, queue, "job");
        XASession worker = xaSession(broker.url() + "?jms.redeliveryPolicy.initialRedeliveryDelay=0");
        MessageConsumer consumer = worker.createConsumer(queue);
        for (String target : List.of("strict", "full")) {
            inBranch(worker.getXAResource(), xid(target), () -> {
                assertNext(consumer, "job");
                send(worker, new ActiveMQQueue(target), "taken");
            });
            String text = assertFails(XAException.XA_RBROLLBACK, () -> worker.getXAResource().prepare(xid(target)));
            assertTrue(text, text.contains(target));
        }
        inBranch(worker.getXAResource(), xid("last"), () -> assertNext(consumer, "job"));
        worker.getXAResource().commit(xid("last"), true);
        worker.close();
        assertEquals(List.of(), drain(queue));
    }

    @Test
    public void aBranchWhoseSendFailsLeavesNoAckToTheNext() throws Exception {
        send(session, queue, "first", "second");
        XASession worker = xaSession(broker.url() + "?jms.redeliveryPolicy.initialRedeliveryDelay=0");
        XAResource resource = worker.getXAResource();
        MessageConsumer consumer = worker.createConsumer(queue);
        inBranch(resource, xid("spoiled"), () -> {
            assertNext(consumer, "first");
            send(worker, queue, "never", Map.of("AMQ_SCHEDULED_REPEAT", 1001));
        });
        String text = assertFails(XAException.XA_RBROLLBACK, () -> resource.prepare(xid("spoiled")));
        assertTrue(text, text.contains("AMQ_SCHEDULED_REPEAT"));
        resource.rollback(xid("spoiled"));
        inBranch(resource, xid("next"), () -> assertNext(consumer, "first"));
        resource.commit(xid("next"), true);
        worker.close();
        assertNext(session.createConsumer(queue), "second");
    }

    @Test
    public void anAdministratorsDecisionIsToldUntilItIsForgotten() throws Exception {
        XASession worker = xaSession(broker.url());
        XAResource resource = worker.getXAResource();
        prepare(resource, xid("left"), () -> send(worker, queue, "decided"));
        decide("commit");
        assertEquals(List.of("decided"), drain(queue));
        assertFails(XAException.XA_HEURCOM, () -> resource.rollback(xid("left")));
        assertEquals(List.of(xid("left")), inDoubt(resource));
        resource.forget(xid("left"));
        assertEquals(List.of(), inDoubt(resource));
    }

    private void decide(String outcome) throws Exception {
        JsonNode listed = broker.http("GET", "sluice/v1/transactions", null).findValue("xid");
        broker.http("POST", "sluice/v1/transactions/%2F/" + listed.textValue(), Map.of("outcome", outcome));
    }

    @Test
    public void whatAnAdministratorRollsBackReachesTheSameConsumerAgain() throws Exception {
        for (boolean crashes : new boolean[] {false, true}) {
            XASession worker = xaSession(Sluice.failoverUrl(broker.url()));
            XAResource resource = worker.getXAResource();
            MessageConsumer consumer = worker.createConsumer(queue);
            broker.publish("amq.default", name, "job", Map.of("content_type", "text/plain", "delivery_mode", 2));
            List<String> ids = new ArrayList<>();
            Work job = () -> ids.add(assertNext(consumer, "job").getJMSMessageID());
            Xid left = xid("left " + crashes), next = xid("next " + crashes), cut = xid("cut");
            prepare(resource, left, job);
            decide("rollback");
            if (crashes) {
                broker.crash();
                session = session(connect(url()), Session.AUTO_ACKNOWLEDGE);
            }
            assertFails(XAException.XA_HEURRB, () -> resource.commit(left, false));
            resource.forget(left);
            if (crashes) {
                // The client itself rolls back the first branch after a failover that met deliveries.
                assertThrows(XAException.class, () -> inBranch(resource, cut, job));
                resource.rollback(cut);
            }
            prepare(resource, next, job);
            resource.commit(next, false);
            assertEquals(ids.toString(), 1, ids.stream().distinct().count());
            close();
            open();
            assertEquals(List.of(), drain(queue));
            assertEquals(List.of(), drain(new ActiveMQQueue("ActiveMQ.DLQ")));
        }
    }

    @Test
    public void aConsumerGoesOnAfterAnAdministratorsCommit() throws Exception {
        send(session, queue, "first", "second");
        XASession worker = xaSession(Sluice.failoverUrl(broker.url()));
        XAResource resource = worker.getXAResource();
        MessageConsumer consumer = worker.createConsumer(queue);
        prepare(resource, xid("left"), () -> assertNext(consumer, "first"));
        decide("commit");
        resource.forget(xid("left"));
        prepare(resource, xid("next"), () -> assertNext(consumer, "second"));
        resource.commit(xid("next"), false);
        worker.close();
        assertEquals(List.of(), drain(queue));
    }

    @Test
    public void aJobThatIsResentWithItsAckIsNoDuplicate() throws Exception {
        Queue jobs = new ActiveMQQueue("jobs");
        send(session, jobs, "job");
        Session local = session("", Session.SESSION_TRANSACTED);
        assertNext(local.createConsumer(jobs), "job");
        send(local, jobs, "job");
        local.commit();
        local.close();
        XASession worker = xaSession(broker.url());
        prepare(worker.getXAResource(), xid("resend"), () -> {
            assertNext(worker.createConsumer(jobs), "job");
            send(worker, jobs, "job");
        });
        worker.getXAResource().commit(xid("resend"), false);
        worker.close();
        assertNext(session.createConsumer(jobs), "job");
    }

    @Test
    public void aBranchThatIsReplayedAfterItsCommitTakesEffectOnce() throws Exception {
        for (boolean crashes : new boolean[] {false, true}) {
            try (Relay relay = new Relay(broker.port("openwire"))) {
                XASession worker = xaSession(relay.url());
                Xid xid = xid("crashes " + crashes);
                prepare(worker.getXAResource(), xid, () -> send(worker, queue, "once"));
                relay.mute();
                FutureTask<?> committing = Relay.inBackground(() -> {
                    worker.getXAResource().commit(xid, false);
                    return null;
                });
                Sluice.waitFor("the commit", () -> !browse(queue).isEmpty());
                if (crashes) {
                    broker.crash();
                    open();
                }
                relay.cut();
                committing.get();
                assertEquals(List.of(), inDoubt(worker.getXAResource()));
                assertEquals(List.of("once"), drain(queue));
                close();
                open();
            }
        }
    }

    @Test
    public void aBranchThatIsReplayedWithoutItsAcksIsRolledBack() throws Exception {
        Queue out = new ActiveMQQueue(name + ".out");
        for (boolean crashes : new boolean[] {false, true}) {
            send(session, queue, "job");
            try (Relay relay = new Relay(broker.port("openwire"))) {
                XASession worker = xaSession(relay.url());
                XAResource resource = worker.getXAResource();
                MessageConsumer consumer = worker.createConsumer(queue);
                Work job = () -> {
                    assertNext(consumer, "job");
                    send(worker, out, "result");
                };
                Xid lost = xid("lost " + crashes), next = xid("next " + crashes);
                inBranch(resource, lost, job);
                if (crashes) {
                    broker.crash();
                    open();
                }
                relay.cut();
                assertFails(XAException.XA_RBROLLBACK, () -> resource.prepare(lost));
                resource.rollback(lost);

                prepare(resource, next, job);
                resource.commit(next, false);
                close();
                open();
                assertEquals(List.of(List.of(), List.of("result")), List.of(drain(queue), drain(out)));
            }
        }
    }
}
