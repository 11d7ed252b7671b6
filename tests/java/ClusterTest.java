package sluice;

import static org.junit.Assert.assertEquals;
import static sluice.XaTest.quote;
import static sluice.XaTest.tick;

import java.util.List;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.XASession;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;
import org.junit.rules.TestRule;

/** A `failover:` URL that names three nodes, of which the leader dies. */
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

        CLUSTER.leader().kill();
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
    }
}
