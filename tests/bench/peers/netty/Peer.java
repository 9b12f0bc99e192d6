// The Netty peer: one epoll loop that also accepts. Usage: Peer SERVICE PORT [CERTIFICATE KEY]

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
    static final EventLoop IO = newLoop("io");

    static EventLoop newLoop(String name) {
        var threads = new DefaultThreadFactory(name);
        return new MultiThreadIoEventLoopGroup(1, threads, EpollIoHandler.newFactory()).next();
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

    static void build(ChannelPipeline pipeline, String service) {
        switch (service) {
            case "frames" -> pipeline.addLast(
                    new LengthFieldBasedFrameDecoder(MESSAGE_LIMIT, 0, 4), new Echo());
            case "rpc" -> pipeline.addLast(new Rpc());
            case "http", "https" -> Http.build(pipeline);
            default -> throw new IllegalArgumentException("no service named " + service);
        }
    }

    public static void main(String[] args) throws Exception {
        String service = args[0];
        SslContext tls = args.length < 4 ? null
                : SslContextBuilder.forServer(new File(args[2]), new File(args[3]))
                        .sslProvider(SslProvider.OPENSSL_REFCNT).build();
        new ServerBootstrap()
                .group(IO)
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
