// MessagePack-RPC: the methods of demo.so and bench.so that the benchmarks call.

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.group.ChannelGroup;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.handler.codec.CorruptedFrameException;
import java.util.List;

final class Rpc extends ByteToMessageDecoder {
    private enum Method {
        add, work, publish, subscribe, relay, flood;

        private static final Method[] ALL = values();
        private final byte[] bytes = name().getBytes(UTF_8);

        static Method read(ByteBuf in) {
            int size = Msgpack.readSize(in), start = in.readerIndex();
            in.skipBytes(size);
            for (Method method : ALL) {
                if (method.bytes.length != size) continue;
                int same = 0;
                while (same < size && in.getByte(start + same) == method.bytes[same]) same++;
                if (same == size) return method;
            }
            throw new CorruptedFrameException("no such method");
        }
    }

    /** The replies to one read, gathered: far cheaper than a write for each. */
    private ByteBuf replies;

    @Override
    protected void decode(ChannelHandlerContext ctx, ByteBuf in, List<Object> unused) {
        int start = in.readerIndex();
        try {
            for (; in.isReadable(); start = in.readerIndex()) call(ctx, in);
        } catch (Msgpack.Incomplete incomplete) {
            in.readerIndex(start);
        }
    }

    private void call(ChannelHandlerContext ctx, ByteBuf in) {
        Msgpack.readArray(in);
        long id = Msgpack.readInt(in) == 0 ? Msgpack.readInt(in) : -1;
        Method method = Method.read(in);
        Msgpack.readArray(in);
        switch (method) {
            case add -> reply(ctx, id, Msgpack.readInt(in) + Msgpack.readInt(in));
            case work -> Business.work(ctx, id, Msgpack.readInt(in));
            case relay -> Business.relay(ctx, id, Msgpack.readInt(in), Msgpack.readInt(in));
            case flood -> Business.flood(ctx, Msgpack.readInt(in));
            case publish -> publish(ctx, in);
            case subscribe -> {
                Topics.find(in.readString(Msgpack.readSize(in), UTF_8)).add(ctx.channel());
                reply(ctx, id, 0);
            }
        }
    }

    private void reply(ChannelHandlerContext ctx, long id, long result) {
        if (replies == null) replies = ctx.alloc().ioBuffer(1024);
        Msgpack.writeResponse(replies, id, result);
    }

    /** Encodes [2, topic, [message]] once, for all subscribers. */
    private static void publish(ChannelHandlerContext ctx, ByteBuf in) {
        int topicAt = in.readerIndex();
        ChannelGroup topic = Topics.find(in.readString(Msgpack.readSize(in), UTF_8));
        int messageAt = in.readerIndex();
        int end = in.skipBytes(Msgpack.readSize(in)).readerIndex();
        Topics.publish(topic, ctx.alloc().ioBuffer(end - topicAt + 3).writeShort(0x9302)
                .writeBytes(in, topicAt, messageAt - topicAt).writeByte(0x91)
                .writeBytes(in, messageAt, end - messageAt));
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) throws Exception {
        if (replies != null) ctx.writeAndFlush(replies, ctx.voidPromise());
        replies = null;
        Topics.flush();
        discardSomeReadBytes();
    }
}
