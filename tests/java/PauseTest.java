package sluice;

import static org.junit.Assert.assertEquals;

import java.util.List;
import java.util.Map;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.XASession;
import javax.transaction.xa.XAResource;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;

/** Senders and transaction managers meet a paused interceptor. */
public class PauseTest extends XaFixture {
    static final String INTERCEPTOR = "sluice/v1/interceptors/%2F/replace-prices";

    @ClassRule
    public static final Sluice BROKER = new Sluice(Sluice.interceptor("replace", "prices", "key = \"header:symbol\""));

    public PauseTest() {
        super(BROKER);
    }

    private void tell(String action) throws Exception {
        broker.http("POST", INTERCEPTOR + "/" + action, Map.of());
    }

    @Test
    public void sendsAndACommitAreAnsweredAndTheNewestPriceWinsAfterACrash() throws Exception {
        Queue prices = new ActiveMQQueue("prices");
        XASession branch = xaSession(url());
        XAResource resource = branch.getXAResource();
        prepare(resource, xid("a"), () -> {
            send(branch, prices, "A stale", Map.of("symbol", "A"));
            send(branch, prices, "C prepared", Map.of("symbol", "C"));
        });
        tell("pause");
        send(session, prices, "B plain", Map.of("symbol", "B"));
        Session roaming = session(connect(Sluice.failoverUrl(url())), Session.AUTO_ACKNOWLEDGE);
        send(roaming, prices, "A fresh", Map.of("symbol", "A"));
        resource.commit(xid("a"), false);
        assertEquals(List.of(), browse(prices));

        close();
        broker.crash();
        open();
        tell("resume");
        Sluice.waitFor("an empty lobby", () -> broker.http("GET", INTERCEPTOR, null).get("held_back").asInt() == 0);
        assertEquals(List.of("B plain", "A fresh", "C prepared"), drain(prices));
    }
}
