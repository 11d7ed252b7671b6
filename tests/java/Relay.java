package sluice;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;

/** Stands between a client and the broker, as a network that fails would. */
final class Relay implements AutoCloseable {
    private final ServerSocket port = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
    private final List<Socket> clients = new CopyOnWriteArrayList<>();
    private final List<Socket> muted = new CopyOnWriteArrayList<>();

    Relay(int brokerPort) throws IOException {
        inBackground(() -> {
            while (!port.isClosed()) {
                Socket client = port.accept();
                clients.add(client);
                inBackground(() -> {
                    try (client; Socket broker = new Socket(port.getInetAddress(), brokerPort)) {
                        inBackground(() -> forward(client, broker));
                        return pass(broker.getInputStream(), client);
                    }
                });
            }
            return null;
        });
    }

    static <T> FutureTask<T> inBackground(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return task;
    }

    /** A read that has begun may still return bytes after its socket is closed, and those are lost too. */
    private static Void forward(Socket client, Socket broker) throws IOException {
        InputStream input = client.getInputStream();
        byte[] bytes = new byte[8192];
        for (int count; (count = input.read(bytes)) > 0 && !client.isClosed(); ) {
            broker.getOutputStream().write(bytes, 0, count);
        }
        return null;
    }

    private Void pass(InputStream broker, Socket client) throws IOException {
        byte[] bytes = new byte[8192];
        for (int count; (count = broker.read(bytes)) > 0; ) {
            if (!muted.contains(client)) {
                client.getOutputStream().write(bytes, 0, count);
            }
        }
        return null;
    }

    String url() {
        return Sluice.failoverUrl("tcp://127.0.0.1:" + port.getLocalPort());
    }

    /** The clients of this moment hear no more from the broker. */
    void mute() {
        muted.addAll(clients);
    }

    /** Cuts the clients off. The broker does not learn of that. */
    void cut() throws IOException {
        List<Socket> current = List.copyOf(clients);
        muted.addAll(current);
        for (Socket client : current) {
            client.close();
        }
    }

    @Override
    public void close() throws IOException {
        port.close();
    }
}
