import java.io.FileInputStream;
import java.io.IOException;

/** Reads /dev/zero in small blocks. usage: java Read COUNT SIZE */
public final class Read {
    private Read() {}

    public static void main(String[] arguments) throws IOException {
        long count = Long.parseLong(arguments[0]);
        byte[] block = new byte[Integer.parseInt(arguments[1])];
        long total = 0;
        try (FileInputStream file = new FileInputStream("/dev/zero")) {
            for (long i = 0; i < count; i++) {
                total += file.read(block);
            }
        }
        System.out.println(total);
    }
}
