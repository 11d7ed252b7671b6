package sluice.bench;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Sends persistent messages of 1 KiB, each with a key of its own, through one queue to one consumer. The arguments are
 * the broker's URL and process id, and the numbers of messages, of producers, and of messages in a transaction.
 * With a further one, the messages are transient.
 */
public final class Flow {
    private static final String QUEUE = "sluice-bench";
    private static final int BODY_BYTES = 1024;
    private static final int PATIENCE_SECONDS = 120;

    private final List<Connection> connections = new ArrayList<>();
    private final List<Session> senders = new ArrayList<>();
    private final AtomicLong keys = new AtomicLong();
    /** The sum of the keys that were sent, less that of those received. */
    private final AtomicLong balance = new AtomicLong();
    private final int batch;
    private int deliveryMode = DeliveryMode.PERSISTENT;
    private volatile CountDownLatch awaited;

    private Flow(String url, int producers, int batch) throws JMSException {
        this.batch = batch;
        Session reader = session(url, false);
        reader.createConsumer(reader.createQueue(QUEUE)).setMessageListener(message -> {
            try {
                balance.addAndGet(-message.getLongProperty("key"));
                awaited.countDown();
            } catch (JMSException cause) {
                throw new IllegalStateException(cause);
            }
        });
        for (int count = 0; count < producers; count++) {
            senders.add(session(url, batch > 1));
        }
    }

    public static void main(String[] arguments) throws Exception {
        ProcessHandle broker = ProcessHandle.of(Long.parseLong(arguments[1])).orElseThrow();
        int messages = Integer.parseInt(arguments[2]);
        Flow flow = new Flow(arguments[0], Integer.parseInt(arguments[3]), Integer.parseInt(arguments[4]));
        if (arguments.length > 5) {
            flow.deliveryMode = DeliveryMode.NON_PERSISTENT;
        }
        // The client's code is compiled as it runs, and so is ActiveMQ's.
        flow.run(messages / 2);
        double brokerCpu = cpuSeconds(broker), clientCpu = cpuSeconds(ProcessHandle.current());
        long start = System.nanoTime();
        int sent = flow.run(messages);
        System.out.printf(
                Locale.ROOT,
                "{\"messages\": %d, \"seconds\": %f, \"broker_cpu_seconds\": %f, \"client_cpu_seconds\": %f, "
                        + "\"cores\": %d}%n",
                sent,
                (System.nanoTime() - start) / 1e9,
                cpuSeconds(broker) - brokerCpu,
                cpuSeconds(ProcessHandle.current()) - clientCpu,
                Runtime.getRuntime().availableProcessors());
        for (Connection connection : flow.connections) {
            connection.close();
        }
    }

    private static double cpuSeconds(ProcessHandle process) {
        return process.info().totalCpuDuration().orElse(Duration.ZERO).toNanos() / 1e9;
    }

    private Session session(String url, boolean isTransacted) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory("guest", "guest", url).createConnection();
        connection.setExceptionListener(Flow::fail);
        connections.add(connection);
        connection.start();
        return connection.createSession(isTransacted, Session.AUTO_ACKNOWLEDGE);
    }

    /** Returns how many were sent, once all have been confirmed and received. */
    private int run(int messages) throws InterruptedException {
        int batches = Math.max(1, messages / senders.size() / batch), total = batches * batch * senders.size();
        awaited = new CountDownLatch(total);
        senders.stream()
                .map(session -> CompletableFuture.runAsync(() -> send(session, batches), it -> new Thread(it).start()))
                .toList()
                .forEach(CompletableFuture::join);
        if (!awaited.await(PATIENCE_SECONDS, TimeUnit.SECONDS) || balance.get() != 0) {
            fail(new JMSException("a message was lost or repeated"));
        }
        return total;
    }

    private void send(Session session, int batches) {
        try {
            MessageProducer producer = session.createProducer(session.createQueue(QUEUE));
            producer.setDeliveryMode(deliveryMode);
            BytesMessage message = session.createBytesMessage();
            message.writeBytes(new byte[BODY_BYTES]);
            for (int count = 1; count <= batches * batch; count++) {
                long key = keys.incrementAndGet();
                balance.addAndGet(key);
                message.setLongProperty("key", key);
                producer.send(message);
                if (batch > 1 && count % batch == 0) {
                    session.commit();
                }
            }
        } catch (JMSException cause) {
            fail(cause);
        }
    }

    private static void fail(JMSException cause) {
        System.err.println(cause);
        System.exit(1);
    }
}
