// The methods of bench.so that wait: for a timer, other futures, or a descriptor.

import static java.util.concurrent.TimeUnit.*;

import io.netty.channel.*;
import io.netty.channel.epoll.*;
import io.netty.channel.unix.FileDescriptor;
import io.netty.util.concurrent.*;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.concurrent.TimeoutException;

final class Futures {
    static void later(ChannelHandlerContext ctx, Rpc caller, long id, long milliseconds) {
        Runnable reply = () -> caller.lateReply(id).writeByte(Msgpack.NIL);
        ctx.executor().schedule(reply, milliseconds, MILLISECONDS);
    }

    static void combine(EventExecutor loop, Rpc caller, long id, long a, long b) {
        Promise<Long> first = loop.newPromise(), second = loop.newPromise();
        Promise<Long> sum = loop.newPromise();
        var both = new PromiseCombiner(loop);
        both.add((Future<Long>) first);
        both.add((Future<Long>) second);
        both.finish(loop.<Void>newPromise()
                .addListener(done -> sum.trySuccess(first.getNow() + second.getNow())));
        var deadline = loop.schedule(() -> sum.tryFailure(new TimeoutException()), 1, SECONDS);
        sum.addListener(done -> {
            deadline.cancel(false);
            Msgpack.writeInt(caller.lateReply(id), sum.getNow());
        });
        first.setSuccess(a);
        second.setSuccess(b);
    }

    /** A pipe that the loop watches. A call is answered when its eight bytes have come through. */
    static final class Pipe implements EpollIoHandle {
        private static final ByteBuffer BYTES = ByteBuffer.allocateDirect(4096);
        private static final ArrayDeque<Promise<Void>> WAITING = new ArrayDeque<>();
        private static FileDescriptor[] ends;

        private static void start() throws IOException {
            ends = FileDescriptor.pipe();
            Future<IoRegistration> watch = ((IoEventLoop) Peer.IO).register(new Pipe());
            watch.addListener(done -> watch.getNow().submit(EpollIoOps.EPOLLIN));
        }

        static void send(Rpc caller, long id) {
            WAITING.add(Peer.IO.<Void>newPromise()
                    .addListener(done -> caller.lateReply(id).writeByte(Msgpack.NIL)));
            try {
                if (ends == null) start();
                ends[1].write(BYTES, 0, Long.BYTES);
            } catch (IOException cause) {
                throw new UncheckedIOException(cause);
            }
        }

        @Override
        public FileDescriptor fd() {
            return ends[0];
        }

        @Override
        public void handle(IoRegistration registration, IoEvent event) {
            try {
                int count = fd().read(BYTES, 0, BYTES.capacity()) / Long.BYTES;
                while (count-- > 0) WAITING.remove().setSuccess(null);
            } catch (IOException cause) {
                throw new UncheckedIOException(cause);
            }
        }

        @Override
        public void close() throws IOException {
            fd().close();
        }
    }
}
