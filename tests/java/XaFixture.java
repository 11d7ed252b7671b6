package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.nio.charset.StandardCharsets;
import java.util.List;
import javax.jms.JMSException;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.XATransactionId;
import org.junit.function.ThrowingRunnable;

/** The steps of a transaction manager, one at a time, so that a test can fail between any two. */
public abstract class XaFixture extends JmsFixture {
    interface Work {
        void run() throws Exception;
    }

    XaFixture(Sluice broker) {
        super(broker);
    }

    XASession xaSession(String url) throws JMSException {
        return keep(new ActiveMQXAConnectionFactory("guest", "guest", url).createXAConnection()).createXASession();
    }

    /** A branch of this test's transaction. */
    Xid xid(String branch) {
        XATransactionId xid = new XATransactionId();
        xid.setFormatId(1);
        xid.setGlobalTransactionId(Integer.toString(name.hashCode()).getBytes(StandardCharsets.UTF_8));
        xid.setBranchQualifier(branch.getBytes(StandardCharsets.UTF_8));
        return xid;
    }

    static void inBranch(XAResource resource, Xid xid, Work work) throws Exception {
        resource.start(xid, XAResource.TMNOFLAGS);
        work.run();
        resource.end(xid, XAResource.TMSUCCESS);
    }

    static void prepare(XAResource resource, Xid xid, Work work) throws Exception {
        inBranch(resource, xid, work);
        assertEquals(XAResource.XA_OK, resource.prepare(xid));
    }

    static List<Xid> inDoubt(XAResource resource) throws XAException {
        return List.of(resource.recover(XAResource.TMSTARTRSCAN | XAResource.TMENDRSCAN));
    }

    /** Returns the exception's text. */
    static String assertFails(int code, ThrowingRunnable step) {
        XAException failure = assertThrows(XAException.class, step);
        assertEquals(failure.getMessage(), code, failure.errorCode);
        return failure.getMessage();
    }
}
