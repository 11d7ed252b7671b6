package sluice.bench;

import org.apache.activemq.broker.BrokerService;

/** ActiveMQ with its defaults, which store messages in KahaDB. The arguments are its folder and its URL. */
public final class ActiveMq {
    private ActiveMq() {}

    public static void main(String[] arguments) throws Exception {
        BrokerService activemq = new BrokerService();
        activemq.setUseJmx(false);
        activemq.setDataDirectory(arguments[0]);
        activemq.addConnector(arguments[1]);
        activemq.start();
        activemq.waitUntilStopped();
    }
}
