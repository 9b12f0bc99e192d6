// An RPC client on one connection, which all callers share. A turn's calls leave in one buffer.

import io.netty.buffer.*;
import io.netty.channel.*;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.util.concurrent.Promise;
import java.util.HashMap;
import java.util.List;

final class Upstream extends ByteToMessageDecoder {
    private static final HashMap<Integer, Promise<Long>> PENDING = new HashMap<>();
    private static final int ADD = 0xa3 << 24 | 'a' << 16 | 'd' << 8 | 'd';
    private static Channel channel;
    private static ByteBuf calls;
    private static int lastId;

    static void connect() throws InterruptedException {
        channel = Outbound.connect(Peer.IO, new Upstream()).sync().channel();
    }

    static void forward(Rpc caller, long id, long a, long b) {
        if (calls == null) {
            calls = channel.alloc().ioBuffer(4096);
            Peer.IO.execute(Upstream::flush);
        }
        Promise<Long> sum = Peer.IO.newPromise();
        sum.addListener(done -> Msgpack.writeInt(caller.lateReply(id), sum.getNow()));
        PENDING.put(++lastId, sum);
        Msgpack.writeInt(calls.writeShort(0x9400), lastId).writeInt(ADD).writeByte(0x92);
        Msgpack.writeInt(Msgpack.writeInt(calls, a), b);
    }

    private static void flush() {
        channel.writeAndFlush(calls, channel.voidPromise());
        calls = null;
    }

    @Override
    protected void decode(ChannelHandlerContext ctx, ByteBuf in, List<Object> unused) {
        int start = in.readerIndex();
        try {
            for (; in.isReadable(); start = in.readerIndex()) {
                Msgpack.readArray(in);
                Msgpack.readInt(in);
                int id = (int) Msgpack.readInt(in);
                long result = Msgpack.readInt(Msgpack.need(in, 1).skipBytes(1));
                PENDING.remove(id).setSuccess(result);
            }
        } catch (Msgpack.Incomplete incomplete) {
            in.readerIndex(start);
        }
    }
}
