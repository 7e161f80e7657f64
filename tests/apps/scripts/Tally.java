/** Spends its time in tallyOrders, once that is compiled, and exits when its input ends. */
public class Tally {
    static volatile int sink;

    static int tallyOrders(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum = sum * 31 + (sum >> 3) + i;
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        Thread worker = new Thread(() -> {
            for (;;) sink += tallyOrders(100_000);
        });
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        System.in.readAllBytes();
    }
}
