// Reads a PROXY header of version 2 for TCP over IPv4 in place, and leaves the pipeline.

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.*;
import io.netty.util.*;
import java.util.List;

final class ProxyHeader extends ByteToMessageDecoder {
    static final AttributeKey<String> CLIENT = AttributeKey.valueOf("client");

    @Override
    protected void decode(ChannelHandlerContext ctx, ByteBuf in, List<Object> unused) {
        int at = in.readerIndex();
        if (in.readableBytes() < 16) return;
        int size = 16 + in.getUnsignedShort(at + 14);
        if (in.getLong(at) != 0x0d0a0d0a000d0a51L || in.getInt(at + 8) != 0x5549540a
                || in.getShort(at + 12) != 0x2111 || size < 28)
            throw new CorruptedFrameException("expected a PROXY header");
        if (in.readableBytes() < size) return;
        ctx.channel().attr(CLIENT).set(NetUtil.intToIpAddress(in.getInt(at + 16)));
        in.skipBytes(size);
        ctx.pipeline().remove(this);
    }
}
