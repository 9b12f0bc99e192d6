// The Netty peer: epoll loops, of which the first also accepts.
// Usage: java [-Dloops=N -Dnames=N -Dupstream=PORT -Dauthority=FILE]
//        [-Dbulk=true -Dgather=true -Dresume=true -Dproxied=true -Dlogs=true]
//        Peer SERVICE PORT|PATH [CERTIFICATE KEY]

import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.*;
import io.netty.channel.epoll.*;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LineBasedFrameDecoder;
import io.netty.handler.ssl.*;
import io.netty.handler.timeout.ReadTimeoutHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.File;
import java.net.InetSocketAddress;
import javax.net.ssl.SSLException;

public final class Peer {
    static final int MESSAGE_LIMIT = 16 << 20;
    static final int NAMES = Integer.getInteger("names", 0);
    static final boolean BULK = Boolean.getBoolean("bulk");
    static final boolean GATHER = Boolean.getBoolean("gather");
    static final boolean PROXIED = Boolean.getBoolean("proxied");
    static final boolean LOGS = Boolean.getBoolean("logs");
    static final RecvByteBufAllocator BULK_READS =
            new AdaptiveRecvByteBufAllocator(64, 65536, 1 << 20);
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
            case "watchdog" -> buildFrames(pipeline.addLast(new ReadTimeoutHandler(30)), 0);
            case "lines" -> pipeline.addLast(new LineBasedFrameDecoder(MESSAGE_LIMIT, false, true),
                    new Echo());
            case "kv" -> pipeline.addLast(new Kv());
            case "proxy" -> Proxy.build(pipeline);
            case "rpc" -> pipeline.addLast(new Rpc());
            case "http" -> Http.build(pipeline);
            default -> throw new IllegalArgumentException("no service named " + service);
        }
    }

    /** Sessions resume from tickets once the context has keys for them. */
    static SslContext newServerTls(String certificate, String key) throws SSLException {
        SslContext tls = SslContextBuilder.forServer(new File(certificate), new File(key))
                .sslProvider(SslProvider.OPENSSL_REFCNT).build();
        if (Boolean.getBoolean("resume"))
            ((OpenSslSessionContext) tls.sessionContext()).setTicketKeys();
        return tls;
    }

    static void configure(ChannelConfig config) {
        config.setAllocator(PooledByteBufAllocator.DEFAULT);
        if (BULK) config.setRecvByteBufAllocator(BULK_READS);
    }

    public static void main(String[] args) throws Exception {
        String service = args[0];
        SslContext tls = args.length < 4 ? null : newServerTls(args[2], args[3]);
        if (service.equals("rpc") && Outbound.PORT > 0) Upstream.connect();
        boolean unix = args[1].startsWith("/");
        new ServerBootstrap().group(IO, LOOPS)
                .channel(unix ? EpollServerDomainSocketChannel.class
                        : EpollServerSocketChannel.class)
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        configure(channel.config());
                        ChannelPipeline pipeline = channel.pipeline();
                        if (PROXIED) pipeline.addLast(new ProxyHeader());
                        if (tls != null) pipeline.addLast(tls.newHandler(channel.alloc()));
                        build(pipeline, service);
                    }
                })
                .bind(unix ? new DomainSocketAddress(args[1])
                        : new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])))
                .sync().channel().closeFuture().sync();
    }
}
