// HTTP and WebSocket: the routes of demo.so that the benchmarks call.

import static io.netty.handler.codec.http.HttpHeaderNames.*;

import io.netty.buffer.*;
import io.netty.channel.*;
import io.netty.channel.group.ChannelGroup;
import io.netty.handler.codec.DateFormatter;
import io.netty.handler.codec.http.*;
import io.netty.handler.codec.http.websocketx.*;
import io.netty.util.AsciiString;
import io.netty.util.ReferenceCountUtil;
import java.util.Date;
import java.util.concurrent.TimeUnit;

final class Http extends Peer.Echo {
    private static final byte[] HELLO = AsciiString.of("Hello, World!").toByteArray();
    private static final AsciiString HELLO_SIZE = AsciiString.of(String.valueOf(HELLO.length));
    private static final HttpHeadersFactory HEADERS =
            DefaultHttpHeadersFactory.headersFactory().withValidation(false);
    private static final String TOPIC_PATH = "/ws/topic/";
    private static AsciiString date;

    static {
        Runnable tick = () -> date = AsciiString.of(DateFormatter.format(new Date()));
        tick.run();
        Peer.IO.scheduleAtFixedRate(tick, 1, 1, TimeUnit.SECONDS);
    }

    static void build(ChannelPipeline pipeline) {
        pipeline.addLast(new HttpResponseEncoder(), new HttpRequestDecoder(), new Http());
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
        if (message == LastHttpContent.EMPTY_LAST_CONTENT) return;
        if (!(message instanceof HttpRequest request)) ReferenceCountUtil.release(message);
        else if (request.uri().equals("/plaintext")) ctx.write(plaintext(), ctx.voidPromise());
        else if (request.uri().startsWith("/ws/")) upgrade(ctx, request);
        else ctx.close();
    }

    private static FullHttpResponse plaintext() {
        HttpHeaders headers = HEADERS.newHeaders().add(CONTENT_TYPE, HttpHeaderValues.TEXT_PLAIN)
                .add(DATE, date).add(CONTENT_LENGTH, HELLO_SIZE);
        return new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK,
                Unpooled.wrappedBuffer(HELLO), headers, EmptyHttpHeaders.INSTANCE);
    }

    private void upgrade(ChannelHandlerContext ctx, HttpRequest request) {
        String uri = request.uri();
        FullHttpRequest whole = new DefaultFullHttpRequest(request.protocolVersion(),
                request.method(), uri, Unpooled.EMPTY_BUFFER, request.headers(),
                EmptyHttpHeaders.INSTANCE);
        new WebSocketServerHandshakerFactory(uri, null, false, Peer.MESSAGE_LIMIT)
                .newHandshaker(whole).handshake(ctx.channel(), whole);
        ChannelGroup topic =
                uri.startsWith(TOPIC_PATH) ? Topics.find(uri.substring(TOPIC_PATH.length())) : null;
        if (topic != null) topic.add(ctx.channel());
        ctx.pipeline().replace(this, "websocket", new WebSocket(topic));
    }

    /** Echoes, or publishes if it has a topic. */
    private static final class WebSocket extends Peer.Echo {
        private final ChannelGroup topic;

        WebSocket(ChannelGroup topic) {
            this.topic = topic;
        }

        @Override
        public void channelRead(ChannelHandlerContext ctx, Object message) {
            if (!(message instanceof BinaryWebSocketFrame)) ReferenceCountUtil.release(message);
            else if (topic == null) ctx.write(message, ctx.voidPromise());
            else Topics.publish(topic, message);
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext ctx) {
            if (topic == null) ctx.flush();
            else Topics.flush();
        }
    }
}
