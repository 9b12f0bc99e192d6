// Connections to the server behind this one, with TLS if there is an authority to trust.

import io.netty.bootstrap.Bootstrap;
import io.netty.channel.*;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.handler.ssl.*;
import java.io.File;
import java.net.InetSocketAddress;
import javax.net.ssl.SSLException;

final class Outbound {
    static final int PORT = Integer.getInteger("upstream", 0);
    private static final InetSocketAddress ADDRESS = new InetSocketAddress("127.0.0.1", PORT);
    private static final SslContext TLS = newTls(System.getProperty("authority", ""));

    private static SslContext newTls(String authority) {
        if (authority.isEmpty()) return null;
        try {
            return SslContextBuilder.forClient().trustManager(new File(authority))
                    .sslProvider(SslProvider.OPENSSL_REFCNT).build();
        } catch (SSLException cause) {
            throw new IllegalStateException(cause);
        }
    }

    static ChannelFuture connect(EventLoop loop, ChannelHandler handler) {
        return new Bootstrap().group(loop).channel(EpollSocketChannel.class).disableResolver()
                .handler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        Peer.configure(channel.config());
                        ChannelPipeline pipeline = channel.pipeline();
                        if (TLS != null)
                            pipeline.addLast(TLS.newHandler(channel.alloc(), "127.0.0.1", PORT));
                        pipeline.addLast(handler);
                    }
                }).connect(ADDRESS);
    }
}
