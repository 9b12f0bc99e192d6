// Work on a business thread. That thread is a second loop, whose task queue takes no lock.

import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.handler.flush.FlushConsolidationHandler;
import io.netty.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;

final class Business {
    static final EventLoop LOOP = Peer.newLoops("business", 1).next();
    private static final byte[] TICK = {(byte) 0x93, 2, (byte) 0xa4, 't', 'i', 'c', 'k',
                                        (byte) 0x91, (byte) 0xc4, 64};
    private static final int TICK_SIZE = TICK.length + 64;

    /** Only connections that get writes from here pay for the handler. */
    static void consolidateFlushes(ChannelPipeline pipeline) {
        if (!(pipeline.first() instanceof FlushConsolidationHandler))
            pipeline.addFirst(new FlushConsolidationHandler(256, true));
    }

    static void work(ChannelHandlerContext ctx, long id, long milliseconds) {
        consolidateFlushes(ctx.pipeline());
        LOOP.execute(() -> {
            if (milliseconds > 0) LockSupport.parkNanos(milliseconds * 1_000_000);
            ByteBuf reply = Msgpack.writeResponse(ctx.alloc().ioBuffer(16), id, milliseconds);
            ctx.writeAndFlush(reply, ctx.voidPromise());
        });
    }

    /** The result goes back to the caller's loop, so that replies share a buffer and a flush. */
    static void gather(ChannelHandlerContext ctx, Rpc caller, long id, long milliseconds) {
        LOOP.execute(() -> {
            if (milliseconds > 0) LockSupport.parkNanos(milliseconds * 1_000_000);
            ctx.executor().execute(() -> Msgpack.writeInt(caller.lateReply(id), milliseconds));
        });
    }

    /** Threads share memory, so the value is never copied. */
    static void carry(ChannelHandlerContext ctx, long id, ByteBuf value) {
        consolidateFlushes(ctx.pipeline());
        LOOP.execute(() -> {
            ctx.write(Msgpack.writeHead(ctx.alloc().ioBuffer(16), id), ctx.voidPromise());
            ctx.writeAndFlush(value, ctx.voidPromise());
        });
    }

    private static ByteBuf writeTick(ByteBuf out, int number) {
        return out.writeBytes(TICK).writeBytes(Peer.PIECES, number % 256 * 64, 64);
    }

    /** Sends `count` notifications [2, "tick", [64 bytes]]. */
    static void flood(ChannelHandlerContext ctx, Rpc caller, long count) {
        if (Peer.GATHER) {
            LOOP.execute(() -> gatherTicks(ctx.executor(), caller, count));
            return;
        }
        consolidateFlushes(ctx.pipeline());
        LOOP.execute(() -> {
            for (int i = 0; i < count; i++)
                ctx.writeAndFlush(writeTick(ctx.alloc().ioBuffer(TICK_SIZE), i), ctx.voidPromise());
        });
    }

    /** Each goes to the caller's loop, which puts those that are ready together in one buffer. */
    private static void gatherTicks(EventExecutor loop, Rpc caller, long count) {
        for (int i = 0; i < count; i++) {
            int number = i;
            loop.execute(() -> writeTick(caller.lateOutput(TICK_SIZE, 32768), number));
        }
    }

    /** Runs `count` tasks, `width` at a time, and replies with the sum of their results. */
    static void relay(ChannelHandlerContext ctx, long id, long count, long width) {
        var relay = new FutureListener<Long>() {
            long submitted, finished, sum;

            void submit() {
                long number = submitted++;
                Promise<Long> promise = Peer.IO.<Long>newPromise().addListener(this);
                LOOP.execute(() -> promise.setSuccess(number + 1));
            }

            @Override
            public void operationComplete(Future<Long> future) {
                sum += future.getNow();
                if (submitted < count) submit();
                if (++finished == count)
                    ctx.writeAndFlush(Msgpack.writeResponse(ctx.alloc().ioBuffer(16), id, sum));
            }
        };
        for (long i = 0; i < width; i++) relay.submit();
    }
}
