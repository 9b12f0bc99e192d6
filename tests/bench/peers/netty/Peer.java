// The Netty peer: epoll loops, of which the first also accepts.
// Usage: java [-Dloops=N -Dnames=N -Dupstream=PORT -Dbulk=true -Dgather=true]
//        Peer SERVICE PORT [CERTIFICATE KEY]

import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.*;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.ssl.*;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.File;

public final class Peer {
    static final int MESSAGE_LIMIT = 16 << 20;
    static final int NAMES = Integer.getInteger("names", 0);
    static final boolean BULK = Boolean.getBoolean("bulk");
    static final boolean GATHER = Boolean.getBoolean("gather");
    static final EventLoopGroup LOOPS = newLoops("io", Integer.getInteger("loops", 1));
    static final EventLoop IO = LOOPS.next();

    /** The 256 payloads of 64 bytes that the server makes for itself. */
    static final byte[] PIECES = new byte[256 * 64];

    static {
        for (int i = 0; i < PIECES.length; i++) PIECES[i] = (byte) (i % 257);
    }

    static EventLoopGroup newLoops(String name, int count) {
        var threads = new DefaultThreadFactory(name);
        return new MultiThreadIoEventLoopGroup(count, threads, EpollIoHandler.newFactory());
    }

    /** Echoes each message, and flushes once for each read. */
    static class Echo extends ChannelInboundHandlerAdapter {
        @Override
        public void channelRead(ChannelHandlerContext ctx, Object message) {
            ctx.write(message, ctx.voidPromise());
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext ctx) {
            ctx.flush();
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
            System.err.println(cause);
            ctx.close();
        }
    }

    /** Counts what passes each way. */
    static final class Layer extends ChannelDuplexHandler {
        private long count;

        @Override
        public void channelRead(ChannelHandlerContext ctx, Object message) {
            count++;
            ctx.fireChannelRead(message);
        }

        @Override
        public void write(ChannelHandlerContext ctx, Object message, ChannelPromise promise) {
            count++;
            ctx.write(message, promise);
        }
    }

    static void buildFrames(ChannelPipeline pipeline, int layers) {
        var decoder = new LengthFieldBasedFrameDecoder(MESSAGE_LIMIT, 0, 4);
        if (BULK) decoder.setCumulator(LengthFieldBasedFrameDecoder.COMPOSITE_CUMULATOR);
        pipeline.addLast(decoder);
        for (int i = 0; i < layers; i++) pipeline.addLast(new Layer());
        pipeline.addLast(new Echo());
    }

    static void build(ChannelPipeline pipeline, String service) {
        switch (service) {
            case "frames" -> buildFrames(pipeline, 0);
            case "layers" -> buildFrames(pipeline, 10);
            case "rpc" -> pipeline.addLast(new Rpc());
            case "http" -> Http.build(pipeline);
            default -> throw new IllegalArgumentException("no service named " + service);
        }
    }

    public static void main(String[] args) throws Exception {
        String service = args[0];
        SslContext tls = args.length < 4 ? null
                : SslContextBuilder.forServer(new File(args[2]), new File(args[3]))
                        .sslProvider(SslProvider.OPENSSL_REFCNT).build();
        if (Integer.getInteger("upstream", 0) > 0) Upstream.connect(Integer.getInteger("upstream"));
        var bootstrap = new ServerBootstrap();
        if (BULK)
            bootstrap.childOption(ChannelOption.RECVBUF_ALLOCATOR,
                    new AdaptiveRecvByteBufAllocator(64, 65536, 1 << 20));
        bootstrap.group(IO, LOOPS)
                .channel(EpollServerSocketChannel.class)
                .childOption(ChannelOption.ALLOCATOR, PooledByteBufAllocator.DEFAULT)
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        ChannelPipeline pipeline = channel.pipeline();
                        if (tls != null) pipeline.addLast(tls.newHandler(channel.alloc()));
                        build(pipeline, service);
                    }
                })
                .bind("127.0.0.1", Integer.parseInt(args[1])).sync()
                .channel().closeFuture().sync();
    }
}
