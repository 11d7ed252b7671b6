package sluice;

import static org.junit.Assert.assertEquals;
import static sluice.XaTest.quote;
import static sluice.XaTest.tick;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;
import org.junit.rules.TestRule;

/** Three nodes, of which the leader dies or hands over. */
public class ClusterTest extends XaFixture {
    private static final Cluster CLUSTER = new Cluster(XaTest.PRICES);

    @ClassRule
    public static final TestRule NODES = CLUSTER;

    public ClusterTest() {
        super(CLUSTER.nodes.get(0));
    }

    @Override
    String url() {
        return CLUSTER.url();
    }

    @Test
    public void preparedBranchesOutlastTheirLeader() throws Exception {
        Queue prices = new ActiveMQQueue("prices.all"), audit = new ActiveMQQueue(name + ".audit");
        send(session, queue, "committed", "rolled back");
        quote(session, prices, "ACME", tick(1, 10));
        XASession worker = xaSession(url() + "&jms.prefetchPolicy.all=0");
        XASession doomed = xaSession(url() + "&jms.prefetchPolicy.all=0");
        prepare(worker.getXAResource(), xid("committed"), () -> {
            assertNext(worker.createConsumer(queue), "committed");
            quote(worker, prices, "ACME", tick(2, 11));
            quote(worker, prices, "ACME", tick(1, 10));
            send(worker, audit, "committed");
        });
        prepare(doomed.getXAResource(), xid("rolled back"), () -> {
            assertNext(doomed.createConsumer(queue), "rolled back");
            quote(doomed, prices, "INIT", tick(3, 70));
            send(doomed, audit, "rolled back");
        });
        quote(session, prices, "INIT", tick(3, 71));

        Sluice leader = CLUSTER.leader();
        leader.kill();
        XAResource manager = xaSession(url()).getXAResource();
        assertEquals(List.of(xid("committed"), xid("rolled back")), inDoubt(manager));
        session = session(connect(url()), Session.AUTO_ACKNOWLEDGE);
        assertEquals(List.of(List.of(), List.of()), List.of(drain(queue), drain(audit)));
        assertEquals(List.of(tick(1, 10)), browse(prices));
        worker.getXAResource().commit(xid("committed"), false);
        doomed.getXAResource().rollback(xid("rolled back"));
        worker.close();
        doomed.close();

        assertEquals(List.of(), inDoubt(manager));
        assertNext(session.createConsumer(prices), tick(2, 11), tick(3, 71));
        assertNext(session.createConsumer(queue), "rolled back");
        assertEquals(List.of(List.of(), List.of("committed")), List.of(drain(queue), drain(audit)));
        leader.launch();
    }

    @Test
    public void aPlainConnectionGoesOnThroughATransferAndADeath() throws Exception {
        Sluice own = CLUSTER.nodes.get(0), other = CLUSTER.nodes.get(1);
        CLUSTER.transfer(own);
        Connection connection = connect(own.url());
        List<JMSException> errors = new CopyOnWriteArrayList<>();
        connection.setExceptionListener(errors::add);
        Session plain = session(connection, Session.AUTO_ACKNOWLEDGE);
        Session transacted = session(connection, Session.SESSION_TRANSACTED);
        Queue replies = plain.createTemporaryQueue(), results = new ActiveMQQueue(name + ".results");
        Queue prices = new ActiveMQQueue("prices.staying");
        Topic news = plain.createTopic(name);
        MessageConsumer orders = transacted.createConsumer(queue), listener = plain.createConsumer(news);
        XASession xa = xaSession(own.url());
        send(plain, queue, "first", "prefetched");
        send(plain, replies, "early reply");
        quote(plain, prices, "ACME", tick(1, 10));
        assertNext(orders, "first");
        send(transacted, results, "first half");
        inBranch(xa.getXAResource(), xid("open"), () -> send(xa, results, "lost with its branch"));

        CLUSTER.transfer(other);
        MessageProducer hasty = session(connect(own.url() + "?jms.useAsyncSend=true"), Session.AUTO_ACKNOWLEDGE)
                .createProducer(new ActiveMQQueue(name + ".async"));
        List<String> sent = IntStream.range(0, 200).mapToObj(Integer::toString).toList();
        for (String text : sent) {
            hasty.send(plain.createTextMessage(text));
            if (text.equals("100")) {
                other.kill();
            }
        }

        send(transacted, results, "second half");
        assertNext(orders, "prefetched");
        transacted.commit();
        orders.close();
        xa.getXAResource().start(xid("open"), XAResource.TMJOIN);
        send(xa, results, "the rest of its branch");
        xa.getXAResource().end(xid("open"), XAResource.TMSUCCESS);
        assertFails(XAException.XA_RBROLLBACK, () -> xa.getXAResource().prepare(xid("open")));
        quote(plain, prices, "ACME", tick(2, 11));
        send(plain, news, "news");
        send(plain, replies, "late reply");
        assertNext(listener, "news");
        assertNext(plain.createConsumer(replies), "early reply", "late reply");
        assertNext(plain.createConsumer(hasty.getDestination()), sent.toArray(String[]::new));
        session = plain;
        assertEquals(List.of(List.of(), List.of("first half", "second half")), List.of(drain(queue), drain(results)));
        assertEquals(List.of(List.of(tick(2, 11)), List.of()), List.of(drain(prices), errors));
        other.launch();
    }
}
