// The methods of bench.so that read values, or that use a table or metrics.

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.*;
import io.netty.handler.codec.CorruptedFrameException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.*;

final class Calls {
    static final ConcurrentHashMap<String, byte[]> VALUES = new ConcurrentHashMap<>();
    static final ConcurrentHashMap<String, AtomicLong> COUNTS = new ConcurrentHashMap<>();
    private static final LongAdder ORDERS = new LongAdder();
    private static final AtomicLong LAST_AMOUNT = new AtomicLong();

    static String readKey(ByteBuf in) {
        return in.readString(Msgpack.readSize(in), ISO_8859_1);
    }

    /** The totals of all that is nested in a value. */
    static final class Survey {
        private static final byte[] VALUES = key("values"), INTEGERS = key("integers"),
                TEXT = key("text"), FLOATS = key("floats");
        private long values, integers, textBytes;
        private double floats;

        private static byte[] key(String name) {
            return ((char) (0xa0 | name.length()) + name).getBytes(ISO_8859_1);
        }

        Survey add(ByteBuf in) {
            values++;
            int tag = Msgpack.need(in, 1).getUnsignedByte(in.readerIndex()), inside = 0;
            if (tag < 0x80) {
                integers += in.readByte();
            } else if (tag < 0x90) {
                inside = 2 * (in.readByte() & 0x0f);
            } else if (tag < 0xa0 || tag == 0xdc) {
                inside = Msgpack.readArray(in);
            } else if (tag < 0xc0 || tag == 0xd9 || tag == 0xda) {
                int size = Msgpack.readSize(in);
                in.skipBytes(size);
                textBytes += size;
            } else if (tag <= 0xc3) {
                integers += in.readByte() & 1; // nil, false or true
            } else if (tag == 0xcb) {
                floats += Msgpack.need(in, 9).skipBytes(1).readDouble();
            } else {
                integers += Msgpack.readInt(in);
            }
            while (inside-- > 0) add(in);
            return this;
        }

        void write(ByteBuf out) {
            Msgpack.writeInt(out.writeByte(0x84).writeBytes(VALUES), values);
            Msgpack.writeInt(out.writeBytes(INTEGERS), integers);
            Msgpack.writeInt(out.writeBytes(TEXT), textBytes);
            out.writeBytes(FLOATS).writeByte(0xcb).writeDouble(floats);
        }
    }

    /** No string is decoded: each is compared and copied where it lies. */
    static void strip(ByteBuf in, ByteBuf out) {
        int prefixSize = Msgpack.readSize(in), prefixAt = in.readerIndex();
        int count = Msgpack.readArray(in.skipBytes(prefixSize));
        Msgpack.writeArray(out, count);
        while (count-- > 0) {
            int size = Msgpack.readSize(in), at = in.readerIndex();
            boolean has = size > prefixSize && ByteBufUtil.equals(in, prefixAt, in, at, prefixSize);
            int cut = has ? prefixSize : 0;
            Msgpack.writeTextSize(out, size - cut).writeBytes(in, at + cut, size - cut);
            in.skipBytes(size);
        }
    }

    static void store(ByteBuf in) {
        String key = readKey(in);
        byte[] value = new byte[Msgpack.readSize(in)];
        in.readBytes(value);
        VALUES.put(key, value);
    }

    static void tally(String key) {
        AtomicLong count = COUNTS.get(key);
        if (count == null) count = COUNTS.computeIfAbsent(key, unused -> new AtomicLong());
        count.incrementAndGet();
    }

    static void order(long amount) {
        LAST_AMOUNT.lazySet(amount);
        ORDERS.increment();
    }

    /** Many methods, in an open hash table that is searched without making a string. */
    static final class Numbered {
        private static final int MASK = 4095;
        private static final ByteBuf[] NAMES = new ByteBuf[MASK + 1];
        private static final int[] NUMBERS = new int[MASK + 1];

        static {
            for (int n = 0; n < Peer.NAMES; n++) {
                ByteBuf name = Unpooled.directBuffer();
                ByteBufUtil.writeAscii(name, "service.method%04d".formatted(n));
                int slot = hash(name, 0, name.readableBytes());
                while (NAMES[slot] != null) slot = slot + 1 & MASK;
                NAMES[slot] = name;
                NUMBERS[slot] = n;
            }
        }

        private static int hash(ByteBuf in, int at, int size) {
            long hash = 0;
            int end = at + size;
            for (; at + 8 <= end; at += 8) hash = (hash ^ in.getLongLE(at)) * 0x9e3779b97f4a7c15L;
            for (; at < end; at++) hash = (hash ^ in.getByte(at)) * 0x9e3779b97f4a7c15L;
            return (int) (hash >>> 52);
        }

        static int find(ByteBuf in, int at, int size) {
            for (int slot = hash(in, at, size); NAMES[slot] != null; slot = slot + 1 & MASK) {
                ByteBuf name = NAMES[slot];
                if (name.readableBytes() == size && ByteBufUtil.equals(name, 0, in, at, size))
                    return NUMBERS[slot];
            }
            throw new CorruptedFrameException("no such method");
        }
    }
}
