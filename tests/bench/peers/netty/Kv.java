// GET and SET in the Redis protocol, decoded in place. The replies to one read share a buffer.

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.*;
import java.util.List;

final class Kv extends ByteToMessageDecoder {
    private static final int GET = 'G' << 16 | 'E' << 8 | 'T', SET = 'S' << 16 | 'E' << 8 | 'T';
    private static final int CRLF = '\r' << 8 | '\n', OK = '+' << 16 | 'O' << 8 | 'K';
    private static final int UPPER_CASE = ~0x202020;
    private ByteBuf replies;

    @Override
    protected void decode(ChannelHandlerContext ctx, ByteBuf in, List<Object> unused) {
        if (replies == null) replies = ctx.alloc().ioBuffer(2048);
        int start = in.readerIndex();
        try {
            for (; in.isReadable(); start = in.readerIndex()) command(in);
        } catch (Msgpack.Incomplete incomplete) {
            in.readerIndex(start);
        }
    }

    private static int readNumber(ByteBuf in, char mark) {
        if (Msgpack.need(in, 1).readByte() != mark) throw new CorruptedFrameException("not RESP");
        int number = 0;
        for (byte digit; (digit = Msgpack.need(in, 2).readByte()) != '\r';)
            number = number * 10 + digit - '0';
        in.skipBytes(1);
        return number;
    }

    /** Stops before a word that has arrived whole, and returns its size. */
    private static int readSize(ByteBuf in) {
        int size = readNumber(in, '$');
        Msgpack.need(in, size + 2);
        return size;
    }

    private void command(ByteBuf in) {
        int words = readNumber(in, '*');
        int verb = readSize(in) == 3 ? in.readMedium() & UPPER_CASE : 0;
        String key = in.readString(readSize(in.skipBytes(2)), ISO_8859_1);
        in.skipBytes(2);
        if (verb == GET && words == 2) {
            byte[] value = Calls.VALUES.get(key);
            writeNumber(replies.writeByte('$'), value.length).writeShort(CRLF);
            replies.writeBytes(value).writeShort(CRLF);
        } else if (verb == SET && words == 3) {
            byte[] value = new byte[readSize(in)];
            in.readBytes(value).skipBytes(2);
            Calls.VALUES.put(key, value);
            replies.writeMedium(OK).writeShort(CRLF);
        } else {
            throw new CorruptedFrameException("no such command");
        }
    }

    private static ByteBuf writeNumber(ByteBuf out, int number) {
        if (number >= 10) writeNumber(out, number / 10);
        return out.writeByte('0' + number % 10);
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
        if (replies != null) ctx.writeAndFlush(replies, ctx.voidPromise());
        replies = null;
        discardSomeReadBytes();
    }
}
