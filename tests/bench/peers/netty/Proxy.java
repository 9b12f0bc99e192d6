// One side of a TCP proxy. It passes its buffers on, and reads while the other can be written.

import io.netty.buffer.Unpooled;
import io.netty.channel.*;

final class Proxy extends Peer.Echo {
    private static final WriteBufferWaterMark MARKS = new WriteBufferWaterMark(1 << 20, 2 << 20);
    private final Channel other;

    private Proxy(Channel other) {
        this.other = other;
        other.config().setWriteBufferWaterMark(MARKS);
    }

    /** The client is not read until the upstream is there. */
    static void build(ChannelPipeline pipeline) {
        Channel client = pipeline.channel();
        client.config().setAutoRead(false);
        ChannelFuture upstream = Outbound.connect(client.eventLoop(), new Proxy(client));
        pipeline.addLast(new Proxy(upstream.channel()));
        upstream.addListener(done -> {
            if (done.isSuccess()) client.config().setAutoRead(true);
            else client.close();
        });
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
        other.write(message, other.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
        other.flush();
    }

    @Override
    public void channelWritabilityChanged(ChannelHandlerContext ctx) {
        other.config().setAutoRead(ctx.channel().isWritable());
    }

    @Override
    public void channelInactive(ChannelHandlerContext ctx) {
        if (other.isActive())
            other.writeAndFlush(Unpooled.EMPTY_BUFFER).addListener(ChannelFutureListener.CLOSE);
    }
}
