// An access log on standard error, in the combined format. A turn's lines leave in one write.

import static io.netty.handler.codec.http.HttpHeaderNames.*;

import io.netty.buffer.*;
import io.netty.channel.unix.FileDescriptor;
import io.netty.handler.codec.http.HttpRequest;
import java.io.IOException;
import java.io.UncheckedIOException;

final class AccessLog {
    private static final FileDescriptor FILE = new FileDescriptor(2);
    private static final ByteBuf LINES = Unpooled.directBuffer(1 << 16);
    private static final StringBuilder LINE = new StringBuilder();

    static void add(CharSequence date, String client, HttpRequest request, int status, int size) {
        if (!LINES.isReadable()) Peer.IO.execute(AccessLog::flush);
        LINE.setLength(0);
        LINE.append(date.toString()).append(' ').append(client)
                .append(" \"").append(request.method().name()).append(' ').append(request.uri())
                .append(' ').append(request.protocolVersion().text())
                .append("\" ").append(status).append(' ').append(size)
                .append(" \"").append(request.headers().get(REFERER, "-"))
                .append("\" \"").append(request.headers().get(USER_AGENT, "-")).append("\"\n");
        ByteBufUtil.writeAscii(LINES, LINE);
    }

    private static void flush() {
        try {
            while (LINES.isReadable())
                LINES.skipBytes(FILE.writeAddress(LINES.memoryAddress(), LINES.readerIndex(),
                        LINES.writerIndex()));
        } catch (IOException cause) {
            throw new UncheckedIOException(cause);
        }
        LINES.clear();
    }
}
