// The methods of bench.so that use ferry's bus. Here a message is a task for the loop that owns
// the state, and that loop's queue is its mailbox.

import io.netty.channel.*;
import io.netty.util.concurrent.*;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;

final class Messages {
    /** State that only its loop touches: an actor's, or a connection's. */
    static final class Purse {
        private final EventExecutor loop;
        private long balance;

        Purse(EventExecutor loop) {
            this.loop = loop;
        }
    }

    private static final ConcurrentHashMap<String, Purse> ACCOUNTS = new ConcurrentHashMap<>();
    static final List<Rpc> FOLLOWERS = new ArrayList<>();
    static final FastThreadLocal<long[]> TOUCHES = new FastThreadLocal<>() {
        @Override
        protected long[] initialValue() {
            return new long[1];
        }
    };
    private static final Runnable TOUCH = () -> TOUCHES.get()[0]++;
    static long departures;

    private static Promise<Long> answer(EventExecutor loop, Rpc caller, long id) {
        Promise<Long> promise = loop.newPromise();
        promise.addListener(done -> Msgpack.writeInt(caller.lateReply(id), promise.getNow()));
        return promise;
    }

    static void credit(EventExecutor loop, Rpc caller, long id, String key, long amount) {
        Purse account = ACCOUNTS.computeIfAbsent(key, unused -> new Purse(Peer.LOOPS.next()));
        Promise<Long> promise = answer(loop, caller, id);
        account.loop.execute(() -> {
            account.balance += amount;
            promise.setSuccess(amount);
        });
    }

    /** The same from the business thread, which blocks until the answer comes. */
    static void consult(ChannelHandlerContext ctx, long id, String key, long amount) {
        Business.consolidateFlushes(ctx.pipeline());
        Business.LOOP.execute(() -> {
            Purse account = ACCOUNTS.computeIfAbsent(key, unused -> new Purse(Peer.LOOPS.next()));
            account.loop.submit(() -> account.balance += amount).syncUninterruptibly();
            ctx.writeAndFlush(Msgpack.writeResponse(ctx.alloc().ioBuffer(16), id, amount),
                    ctx.voidPromise());
        });
    }

    static void pay(Purse purse, long amount) {
        purse.loop.execute(() -> purse.balance += amount);
    }

    static void settle(Purse purse, Rpc caller, long id, long amount) {
        Promise<Long> promise = answer(purse.loop, caller, id);
        purse.loop.execute(() -> {
            promise.setSuccess(purse.balance + amount);
            purse.balance = 0;
        });
    }

    static void touch(EventExecutor loop, Rpc caller, long id) {
        var all = new PromiseCombiner(loop);
        for (EventExecutor each : Peer.LOOPS) all.add(each.submit(TOUCH));
        all.finish(loop.<Void>newPromise()
                .addListener(done -> caller.lateReply(id).writeByte(Msgpack.NIL)));
    }

    static void enter(Channel channel) {
        channel.closeFuture().addListener(done -> departures++);
    }
}
