// MessagePack-RPC: the methods of demo.so and bench.so that the benchmarks call.

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.group.ChannelGroup;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.util.concurrent.EventExecutor;
import java.util.Arrays;
import java.util.List;

final class Rpc extends ByteToMessageDecoder {
    private enum Method {
        add, work, publish, subscribe, relay, flood, echo, carry, survey, strip, store, fetch,
        tally, credit, consult, later, forward, tallied, ping, order, combine, piped, pay,
        settle, touch, touched, enter, departed, follow, numbered;

        private static final Method[][] BY_SIZE = new Method[32][];
        private final byte[] bytes = name().getBytes(UTF_8);

        static {
            Arrays.setAll(BY_SIZE, size -> Arrays.stream(values())
                    .filter(method -> method.bytes.length == size).toArray(Method[]::new));
        }

        static Method find(ByteBuf in, int start, int size) {
            for (Method method : BY_SIZE[size]) {
                int same = 0;
                while (same < size && in.getByte(start + same) == method.bytes[same]) same++;
                if (same == size) return method;
            }
            return numbered;
        }
    }

    /** [2, "pong", [ */
    private static final long PONG = 0x9302a4706f6e6791L;

    /** The replies to one read, gathered: far cheaper than a write for each. */
    private ByteBuf replies;
    private boolean unflushed;
    private ChannelHandlerContext context;
    private Messages.Purse purse;
    private final Runnable flush = this::flush;

    @Override
    public void handlerAdded(ChannelHandlerContext ctx) {
        context = ctx;
        if (Peer.BULK) setCumulator(COMPOSITE_CUMULATOR);
    }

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
        int size = Msgpack.readSize(in), nameAt = in.readerIndex();
        Method method = Method.find(in, nameAt, size);
        Msgpack.readArray(in.skipBytes(size));
        switch (method) {
            case add -> reply(id, Msgpack.readInt(in) + Msgpack.readInt(in));
            case numbered -> reply(id, Calls.Numbered.find(in, nameAt, size) + Msgpack.readInt(in));
            default -> callOther(ctx, in, id, method);
        }
    }

    /** Apart from `call`, which stays small enough to be inlined. */
    private void callOther(ChannelHandlerContext ctx, ByteBuf in, long id, Method method) {
        switch (method) {
            case work -> {
                if (Peer.GATHER) Business.gather(ctx, this, id, Msgpack.readInt(in));
                else Business.work(ctx, id, Msgpack.readInt(in));
            }
            case relay -> Business.relay(ctx, id, Msgpack.readInt(in), Msgpack.readInt(in));
            case flood -> Business.flood(ctx, this, Msgpack.readInt(in));
            case publish -> publish(ctx, in);
            case subscribe -> {
                Topics.find(in.readString(Msgpack.readSize(in), UTF_8)).add(ctx.channel());
                reply(id, 0);
            }
            case echo -> echo(in, id);
            case carry -> {
                int at = in.readerIndex(), end = in.skipBytes(Msgpack.readSize(in)).readerIndex();
                Business.carry(ctx, id, in.retainedSlice(at, end - at));
            }
            case survey -> new Calls.Survey().add(in).write(reply(id));
            case strip -> strip(in, id);
            case store -> {
                Calls.store(in);
                reply(id).writeByte(Msgpack.NIL);
            }
            case fetch -> {
                byte[] value = Calls.VALUES.get(Calls.readKey(in));
                reply(id).writeShort(0xc400 | value.length).writeBytes(value);
            }
            case tally -> {
                Calls.tally(Calls.readKey(in));
                reply(id).writeByte(Msgpack.NIL);
            }
            case credit -> Messages.credit(ctx.executor(), this, id, Calls.readKey(in),
                    Msgpack.readInt(in));
            case later -> Futures.later(ctx, this, id, Msgpack.readInt(in));
            case forward -> Upstream.forward(this, id, Msgpack.readInt(in), Msgpack.readInt(in));
            default -> callMore(ctx, in, id, method);
        }
    }

    private void callMore(ChannelHandlerContext ctx, ByteBuf in, long id, Method method) {
        EventExecutor loop = ctx.executor();
        switch (method) {
            case tallied -> reply(id, Calls.COUNTS.get("hits").get());
            case ping -> {
                long value = Msgpack.readInt(in);
                Msgpack.writeInt(replies().writeLong(PONG), value);
            }
            case order -> {
                Calls.order(Msgpack.readInt(in));
                reply(id).writeByte(Msgpack.NIL);
            }
            case combine ->
                    Futures.combine(loop, this, id, Msgpack.readInt(in), Msgpack.readInt(in));
            case consult -> Messages.consult(ctx, id, Calls.readKey(in), Msgpack.readInt(in));
            case piped -> Futures.Pipe.send(this, id);
            case pay -> Messages.pay(purse(), Msgpack.readInt(in));
            case settle -> Messages.settle(purse(), this, id, Msgpack.readInt(in));
            case touch -> Messages.touch(loop, this, id);
            case touched -> reply(id, Messages.TOUCHES.get()[0]);
            case enter -> {
                Messages.enter(ctx.channel());
                reply(id).writeByte(Msgpack.NIL);
            }
            case departed -> reply(id, Messages.departures);
            case follow -> {
                Calls.readKey(in);
                Messages.FOLLOWERS.add(this);
                reply(id).writeByte(Msgpack.NIL);
            }
        }
    }

    private Messages.Purse purse() {
        return purse != null ? purse : (purse = new Messages.Purse(context.executor()));
    }

    private ByteBuf replies() {
        return replies != null ? replies : (replies = context.alloc().ioBuffer(1024));
    }

    /** Begins a reply; the caller appends the result. */
    private ByteBuf reply(long id) {
        return Msgpack.writeHead(replies(), id);
    }

    private void reply(long id, long result) {
        Msgpack.writeInt(reply(id), result);
    }

    /** The same outside a read. One flush follows all the replies that are ready together. */
    ByteBuf lateReply(long id) {
        if (replies == null) context.executor().execute(flush);
        return reply(id);
    }

    /** Room for `size` bytes outside a read, in a buffer of `capacity` that never has to grow. */
    ByteBuf lateOutput(int size, int capacity) {
        if (replies == null) context.executor().execute(flush);
        else if (replies.isWritable(size)) return replies;
        else context.write(replies, context.voidPromise());
        return replies = context.alloc().ioBuffer(capacity);
    }

    private void flush() {
        if (replies != null) context.write(replies, context.voidPromise());
        replies = null;
        context.flush();
    }

    /** A small value is copied, and a large one is sent from where it lies. */
    private void echo(ByteBuf in, long id) {
        int at = in.readerIndex(), size = in.skipBytes(Msgpack.readSize(in)).readerIndex() - at;
        if (size < 1024) {
            reply(id).writeBytes(in, at, size);
            return;
        }
        context.write(reply(id), context.voidPromise());
        context.write(in.retainedSlice(at, size), context.voidPromise());
        replies = null;
        unflushed = true;
    }

    /** It writes as it reads, so it takes back the reply to a call that is not yet whole. */
    private void strip(ByteBuf in, long id) {
        int written = replies().ensureWritable(in.readableBytes()).writerIndex();
        try {
            Calls.strip(in, reply(id));
        } catch (Msgpack.Incomplete incomplete) {
            replies.writerIndex(written);
            throw incomplete;
        }
    }

    /** Encodes [2, topic, [message]] once for all subscribers, and anew for each follower. */
    private static void publish(ChannelHandlerContext ctx, ByteBuf in) {
        int topicAt = in.readerIndex();
        ChannelGroup topic = Topics.find(in.readString(Msgpack.readSize(in), UTF_8));
        int messageAt = in.readerIndex();
        int end = in.skipBytes(Msgpack.readSize(in)).readerIndex();
        int size = end - topicAt + 3;
        for (Rpc follower : Messages.FOLLOWERS)
            writeNews(follower.lateOutput(size, 2048), in, topicAt, messageAt, end);
        if (topic.isEmpty()) return;
        ByteBuf out = Peer.GATHER ? Topics.gathered(topic) : ctx.alloc().ioBuffer(size);
        writeNews(out, in, topicAt, messageAt, end);
        if (!Peer.GATHER) Topics.publish(topic, out);
    }

    private static void writeNews(ByteBuf out, ByteBuf in, int topicAt, int messageAt, int end) {
        out.writeShort(0x9302).writeBytes(in, topicAt, messageAt - topicAt).writeByte(0x91)
                .writeBytes(in, messageAt, end - messageAt);
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) throws Exception {
        if (replies != null || unflushed) flush();
        unflushed = false;
        Topics.flush();
        discardSomeReadBytes();
    }
}
