package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Map;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.InvalidClientIDException;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.ClassRule;
import org.junit.Test;

/** ActiveMQ's destinations, subscriptions, and the rights to them. */
public class DestinationsTest extends JmsFixture {
    @ClassRule
    public static final Sluice BROKER = new Sluice("""
            [[queue]]
            name = "full"
            arguments = { x-max-length = 0, x-overflow = "reject-publish" }
            """);

    public DestinationsTest() {
        super(BROKER);
    }

    private Queue queue(String suffix) {
        return new ActiveMQQueue(name + suffix);
    }

    @Test
    public void aCompositeSendReachesAllOrNone() throws Exception {
        MessageConsumer subscriber = session.createConsumer(new ActiveMQTopic(name));
        assertThrows(JMSException.class, () -> send(session, queue(",topic://" + name + ",full"), "none"));
        send(session, queue(",topic://" + name), "all");
        assertNext(subscriber, "all");
        assertEquals(List.of("all"), drain(queue));
    }

    @Test
    public void aWildcardReadsOldAndNewQueuesButNoSubscribers() throws Exception {
        send(session, queue(".old"), "old");
        MessageConsumer consumer = session.createConsumer(queue(".>"));
        assertEquals(queue(".old"), assertNext(consumer, "old").getJMSDestination());
        send(session, queue(".new.one"), "new");
        assertEquals(queue(".new.one"), assertNext(consumer, "new").getJMSDestination());
        assertThrows(InvalidDestinationException.class, () -> send(session, queue(".*"), "where?"));

        Session owner = session("jms.clientID=" + name, Session.AUTO_ACKNOWLEDGE);
        owner.createDurableSubscriber(new ActiveMQTopic(name), name).close();
        send(session, new ActiveMQTopic(name), "private");
        assertEquals(List.of(), drain(new ActiveMQQueue("*." + name)));
    }

    @Test
    public void aVirtualTopicsQueuesEachGetACopy() throws Exception {
        Queue one = new ActiveMQQueue("Consumer.one.VirtualTopic.orders.eu");
        Queue all = new ActiveMQQueue("Consumer.all.VirtualTopic.orders.>");
        session.createConsumer(one).close();
        session.createConsumer(all).close();
        send(session, new ActiveMQTopic("VirtualTopic.orders.eu"), "eu");
        send(session, new ActiveMQTopic("VirtualTopic.orders.us"), "us");
        assertEquals(List.of(List.of("eu"), List.of("eu", "us")), List.of(drain(one), drain(all)));
    }

    @Test
    public void anExclusiveConsumerHandsOverInOrder() throws Exception {
        MessageConsumer plain = session.createConsumer(queue("?consumer.prefetchSize=0"));
        MessageConsumer first = session.createConsumer(queue("?consumer.exclusive=true&consumer.prefetchSize=2"));
        MessageConsumer second = session.createConsumer(queue("?consumer.exclusive=true&consumer.prefetchSize=2"));
        send(session, queue, "a", "b", "c", "d", "e");
        assertNext(first, "a");
        assertNull(plain.receiveNoWait());
        first.close();
        assertNext(second, "b", "c", "d");
        second.close();
        assertNext(plain, "e");
    }

    @Test
    public void aGroupKeepsToOneConsumerWithNoConfig() throws Exception {
        MessageConsumer owner = session.createConsumer(queue);
        send(session, queue, "a", Map.of("JMSXGroupID", "g"));
        assertTrue(assertNext(owner, "a").getBooleanProperty("JMSXGroupFirstForConsumer"));
        MessageConsumer other = session.createConsumer(queue);
        for (String text : List.of("b", "c", "d")) {
            send(session, queue, text, Map.of("JMSXGroupID", "g"));
        }
        assertFalse(assertNext(owner, "b", "c").getBooleanProperty("JMSXGroupFirstForConsumer"));
        owner.close();
        assertTrue(assertNext(other, "d").getBooleanProperty("JMSXGroupFirstForConsumer"));
        // What the broker has switched on by itself is nothing that a declaration must repeat.
        broker.http("PUT", "queues/%2F/" + name, Map.of("durable", true));
    }

    @Test
    public void aDurableSubscriptionLastsUntilItsTermsChange() throws Exception {
        Topic topic = new ActiveMQTopic(name);
        Session owner = session("jms.clientID=" + name, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer subscriber = owner.createDurableSubscriber(topic, "news", "n > 1", true);
        assertThrows(JMSException.class, () -> owner.createDurableSubscriber(topic, "news", "n > 1", true));
        assertThrows(JMSException.class, () -> owner.unsubscribe("news"));
        subscriber.close();
        send(owner, topic, "own", Map.of("n", 2));
        send(session, topic, "low", Map.of("n", 1));
        send(session, topic, "kept", Map.of("n", 2));
        send(session, topic, "dropped with its subscription", Map.of("n", 2));

        subscriber = owner.createDurableSubscriber(topic, "news", "n > 1", true);
        assertNext(subscriber, "kept");
        subscriber.close();
        subscriber = owner.createDurableSubscriber(topic, "news");
        send(owner, topic, "new");
        assertNext(subscriber, "new");
        subscriber.close();
        owner.unsubscribe("news");
        assertThrows(InvalidDestinationException.class, () -> owner.unsubscribe("news"));
    }

    @Test
    public void aTemporaryDestinationTakesRepliesUntilItsConnectionEnds() throws Exception {
        for (String options : List.of("", "jms.watchTopicAdvisories=false")) {
            Connection asker = connect(broker.url());
            Session asking = session(asker, Session.AUTO_ACKNOWLEDGE);
            Session answering = session(options, Session.AUTO_ACKNOWLEDGE);
            MessageConsumer requests = answering.createConsumer(queue);
            List<Destination> inboxes = List.of(asking.createTemporaryQueue(), asking.createTemporaryTopic());
            for (Destination inbox : inboxes) {
                MessageConsumer replies = asking.createConsumer(inbox);
                Message request = asking.createTextMessage("ping");
                request.setJMSReplyTo(inbox);
                send(asking, queue, request);
                send(answering, assertNext(requests, "ping").getJMSReplyTo(), "pong");
                assertEquals(inbox, assertNext(replies, "pong").getJMSDestination());
            }
            asker.close();
            requests.close();
            for (Destination inbox : inboxes) {
                assertThrows(InvalidDestinationException.class, () -> send(answering, inbox, "late"));
            }
        }
    }

    @Test
    public void aClientIdHasOneConnectionAtATime() throws Exception {
        String url = broker.url() + "?jms.clientID=" + name;
        Connection first = connect(url);
        assertThrows(InvalidClientIDException.class, () -> connect(url));
        String listed = broker.http("GET", "connections", null).toString();
        assertTrue(listed, listed.contains("OpenWire 12"));
        first.close();
        connect(url);
    }

    @Test
    public void rightsHoldAlsoForALaterUserOfOneSocket() throws Exception {
        broker.http("PUT", "users/ann", Map.of("password", "secret", "tags", ""));
        broker.http("PUT", "permissions/%2F/ann", Map.of("configure", "", "write", "", "read", "\\.mine$"));
        assertThrows(JMSSecurityException.class,
                () -> keep(new ActiveMQConnectionFactory("ann", "wrong", broker.url()).createConnection()));
        send(session, queue(".theirs"), "theirs");
        send(session, queue(".mine"), "mine");

        ActiveMQConnection connection = (ActiveMQConnection) connect(broker.url());
        connection.doCleanup(true);
        connection.changeUserInfo("/:ann", "secret");
        connection.start();
        Session ann = session(connection, Session.AUTO_ACKNOWLEDGE);
        assertThrows(JMSSecurityException.class, () -> ann.createConsumer(queue(".theirs")));
        assertThrows(JMSSecurityException.class, () -> ann.createConsumer(new ActiveMQTopic(name)));
        assertThrows(JMSSecurityException.class, () -> send(ann, queue(".mine"), "no"));
        assertThrows(JMSSecurityException.class, () -> send(ann, queue(".new"), "no"));
        assertNext(ann.createConsumer(queue(".*")), "mine");
        assertEquals(List.of("theirs"), drain(queue(".theirs")));
    }
}
