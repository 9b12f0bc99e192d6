// As much MessagePack as the benchmarks' calls use, read and written in place.

import io.netty.buffer.ByteBuf;
import io.netty.handler.codec.CorruptedFrameException;

final class Msgpack {
    /** The input ends inside a message. Made once, so that throwing it allocates nothing. */
    static final class Incomplete extends RuntimeException {
        private static final long serialVersionUID = 1;

        Incomplete() {
            super(null, null, false, false);
        }
    }

    static final int NIL = 0xc0;
    private static final Incomplete INCOMPLETE = new Incomplete();

    static ByteBuf need(ByteBuf in, int size) {
        if (in.readableBytes() < size) throw INCOMPLETE;
        return in;
    }

    static int readArray(ByteBuf in) {
        int tag = need(in, 1).readUnsignedByte();
        if ((tag & 0xf0) == 0x90) return tag & 0x0f;
        if (tag != 0xdc) throw new CorruptedFrameException("expected an array");
        return need(in, 2).readUnsignedShort();
    }

    static long readInt(ByteBuf in) {
        byte tag = need(in, 1).readByte();
        if (tag >= -32) return tag;
        return switch (tag & 0xff) {
            case 0xcc -> need(in, 1).readUnsignedByte();
            case 0xcd -> need(in, 2).readUnsignedShort();
            case 0xce -> need(in, 4).readUnsignedInt();
            case 0xd0 -> need(in, 1).readByte();
            case 0xd1 -> need(in, 2).readShort();
            case 0xd2 -> need(in, 4).readInt();
            case 0xcf, 0xd3 -> need(in, 8).readLong();
            default -> throw new CorruptedFrameException("expected an integer");
        };
    }

    /** Returns the size of a string or of binary data, and stops before its bytes. */
    static int readSize(ByteBuf in) {
        int tag = need(in, 1).readUnsignedByte();
        int size = (tag & 0xe0) == 0xa0 ? tag & 0x1f : switch (tag) {
            case 0xc4, 0xd9 -> need(in, 1).readUnsignedByte();
            case 0xc5, 0xda -> need(in, 2).readUnsignedShort();
            case 0xc6, 0xdb -> need(in, 4).readInt();
            default -> throw new CorruptedFrameException("expected a string");
        };
        need(in, size);
        return size;
    }

    static ByteBuf writeInt(ByteBuf out, long value) {
        if (value >= -32 && value < 0x80) return out.writeByte((int) value);
        if (value < 0) return out.writeByte(0xd3).writeLong(value);
        if (value <= 0xff) return out.writeShort(0xcc00 | (int) value);
        if (value <= 0xffff) return out.writeMedium(0xcd0000 | (int) value);
        if (value <= 0xffffffffL) return out.writeByte(0xce).writeInt((int) value);
        return out.writeByte(0xcf).writeLong(value);
    }

    static ByteBuf writeArray(ByteBuf out, int count) {
        return count < 16 ? out.writeByte(0x90 | count) : out.writeMedium(0xdc0000 | count);
    }

    static ByteBuf writeTextSize(ByteBuf out, int size) {
        if (size < 32) return out.writeByte(0xa0 | size);
        return size <= 0xff ? out.writeShort(0xd900 | size) : out.writeMedium(0xda0000 | size);
    }

    /** Writes a response as far as its result. */
    static ByteBuf writeHead(ByteBuf out, long id) {
        return writeInt(out.writeShort(0x9401), id).writeByte(NIL);
    }

    /** Writes [1, id, nil, result]. */
    static ByteBuf writeResponse(ByteBuf out, long id, long result) {
        return writeInt(writeHead(out, id), result);
    }
}
