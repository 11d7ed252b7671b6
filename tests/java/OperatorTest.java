package sluice;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSslConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.ClassRule;
import org.junit.Test;

/** What an operator sets and sees: TLS, alarms, traces, metrics and connections. */
public class OperatorTest extends JmsFixture {
    private static final String CONFIG = Sluice.interceptor("dedup", "once", "") + """
            [listen]
            openwire_tls = "127.0.0.1:0"
            [tls]
            certificate = "localhost.pem"
            key = "localhost.key"
            client_ca = "ann.pem"
            """;

    @ClassRule
    public static final Sluice BROKER = new Sluice(CONFIG) {
        @Override
        void install() throws Exception {
            super.install();
            for (String name : List.of("localhost", "ann")) {
                tool("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=@ -keyout @.key"
                        + " -out @.pem -addext subjectAltName=DNS:@ -addext basicConstraints=CA:FALSE", name);
                tool("openssl pkcs12 -export -in @.pem -inkey @.key -out @.p12 -passout pass:secret", name);
            }
        }

        private void tool(String command, String name) throws Exception {
            ProcessBuilder tool = new ProcessBuilder(command.replace("@", name).split(" "));
            assertEquals(command, 0, tool.directory(file("").toFile()).start().waitFor());
        }
    };

    public OperatorTest() {
        super(BROKER);
    }

    private ActiveMQSslConnectionFactory secure() throws Exception {
        var factory = new ActiveMQSslConnectionFactory("ssl://localhost:" + broker.port("openwire_tls"));
        factory.setTrustStore(broker.file("localhost.p12").toString());
        factory.setTrustStorePassword("secret");
        return factory;
    }

    @Test
    public void tlsCarriesMessagesAndACertificateNamesItsUser() throws Exception {
        String large = "x".repeat(1 << 20);
        Session guest = session(keep(secure().createConnection("guest", "guest")), Session.AUTO_ACKNOWLEDGE);
        send(guest, queue, large);

        broker.http("PUT", "users/ann", Map.of("password", "unused", "tags", ""));
        broker.http("PUT", "permissions/%2F/ann", Map.of("configure", "", "write", "", "read", ".*"));
        ActiveMQSslConnectionFactory factory = secure();
        factory.setKeyStore(broker.file("ann.p12").toString());
        factory.setKeyStorePassword("secret");
        Session ann = session(keep(factory.createConnection()), Session.AUTO_ACKNOWLEDGE);
        assertNext(ann.createConsumer(queue), large);
        assertThrows(JMSSecurityException.class, () -> send(ann, queue, "no"));
    }

    @Test
    public void anAlarmHoldsSendersWhileConsumersGoOn() throws Exception {
        send(session, queue, "before");
        Session writer = session("jms.clientID=" + name, Session.AUTO_ACKNOWLEDGE);
        setAlarm(true);
        FutureTask<?> sending = Relay.inBackground(() -> {
            send(writer, queue, "during");
            return null;
        });
        Sluice.waitFor("the block", () -> connections().findValuesAsText("state").contains("blocked"));
        assertEquals(List.of("before"), drain(queue));
        assertFalse(sending.isDone());
        setAlarm(false);
        sending.get();
        assertEquals(List.of("during"), drain(queue));
    }

    @Test
    public void aTopicPermissionHoldsForProducersAndEveryKindOfSubscriber() throws Exception {
        broker.http("PUT", "users/tenant", Map.of("password", "tenant"));
        broker.http("PUT", "permissions/%2F/tenant", Map.of("configure", ".*", "write", ".*", "read", ".*"));
        broker.http("PUT", "topic-permissions/%2F/tenant/amq.topic", Map.of("write", "^own", "read", "^own"));
        var factory = new ActiveMQConnectionFactory("tenant", "tenant", "tcp://127.0.0.1:" + broker.port("openwire"));
        factory.setClientID("tenant");
        Connection connection = keep(factory.createConnection());
        Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
        var own = session.createTopic("own.news");
        var consumer = session.createConsumer(own);
        session.createProducer(own).send(session.createTextMessage("yes"));
        assertEquals("yes", ((TextMessage) consumer.receive()).getText());

        var other = session.createTopic("other.news");
        assertThrows(JMSSecurityException.class, () -> session.createProducer(other).send(session.createMessage()));
        assertThrows(JMSSecurityException.class, () -> session.createConsumer(other));
        assertThrows(JMSSecurityException.class, () -> session.createDurableSubscriber(other, "kept"));
        assertThrows(JMSSecurityException.class,
                () -> session.createConsumer(session.createQueue("Consumer.tenant.VirtualTopic.other")));
    }

    private void setAlarm(boolean isOn) throws Exception {
        Files.writeString(broker.file("sluice.toml"), CONFIG + (isOn ? "[watermarks]\ndisk_free = \"900TB\"\n" : ""));
        broker.http("POST", "sluice/v1/reload", Map.of());
        Sluice.waitFor("the alarm", () -> broker.metric("alarm{resource=\"disk\"}") == (isOn ? 1 : 0));
    }

    private JsonNode connections() throws Exception {
        return broker.http("GET", "connections", null);
    }

    @Test
    public void aDropIsTracedAndCounted() throws Exception {
        long confirmed = broker.metric("vhost_confirmed_total{vhost=\"/\"}");
        send(session, new ActiveMQQueue("once"), "same", "same");
        String traces = broker.http("GET", "sluice/v1/traces/%2F?queue=once", null).toString();
        assertTrue(traces, traces.contains("\"drop\"") && traces.contains("dedup-once"));
        assertEquals(1, broker.metric("queue_dropped_total{vhost=\"/\",queue=\"once\"}"));
        assertEquals(confirmed + 2, broker.metric("vhost_confirmed_total{vhost=\"/\"}"));
    }

    @Test
    public void aClientHearsWhyAnOperatorClosedIt() throws Exception {
        broker.http("PUT", "users/bob", Map.of("password", "secret", "tags", ""));
        broker.http("PUT", "permissions/%2F/bob", Map.of("configure", "", "write", "", "read", ""));
        Connection bob = keep(secure().createConnection("bob", "secret"));
        CompletableFuture<JMSException> heard = new CompletableFuture<>();
        bob.setExceptionListener(heard::complete);
        broker.http("DELETE", "users/bob", null);
        assertTrue(heard.get().getMessage(), heard.get().getMessage().contains("user"));
    }
}
