// HTTP and WebSocket: the routes of demo.so and bench.so that the benchmarks call.

import static io.netty.handler.codec.http.HttpHeaderNames.*;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.*;
import io.netty.channel.*;
import io.netty.channel.group.ChannelGroup;
import io.netty.handler.codec.DateFormatter;
import io.netty.handler.codec.http.*;
import io.netty.handler.codec.http.cookie.ServerCookieDecoder;
import io.netty.handler.codec.http.websocketx.*;
import io.netty.util.AsciiString;
import io.netty.util.ReferenceCountUtil;
import java.net.InetSocketAddress;
import java.util.Date;
import java.util.concurrent.TimeUnit;

final class Http extends Peer.Echo {
    private static final byte[] HELLO = AsciiString.of("Hello, World!").toByteArray();
    private static final AsciiString HELLO_SIZE = AsciiString.of(String.valueOf(HELLO.length));
    private static final HttpHeadersFactory HEADERS =
            DefaultHttpHeadersFactory.headersFactory().withValidation(false);
    private static final String TOPIC_PATH = "/ws/topic/";
    private static final ByteBuf PIECES =
            Unpooled.unreleasableBuffer(Unpooled.directBuffer().writeBytes(Peer.PIECES));
    private static volatile AsciiString date;

    /** The target of the POST whose body is arriving, and that body or only its size. */
    private String posted;
    private CompositeByteBuf body;
    private long uploaded;
    private String client;

    static {
        Runnable tick = () -> date = AsciiString.of(DateFormatter.format(new Date()));
        tick.run();
        Peer.IO.scheduleAtFixedRate(tick, 1, 1, TimeUnit.SECONDS);
    }

    static void build(ChannelPipeline pipeline) {
        var limits = new HttpDecoderConfig().setMaxChunkSize(Peer.MESSAGE_LIMIT);
        pipeline.addLast(new HttpResponseEncoder(), new HttpRequestDecoder(limits), new Http());
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
        if (message == LastHttpContent.EMPTY_LAST_CONTENT && posted == null) return;
        if (Peer.LOGS && message instanceof HttpRequest request) log(ctx, request);
        if (!(message instanceof HttpRequest request)) receive(ctx, (HttpContent) message);
        else if (request.uri().equals("/plaintext")) ctx.write(plaintext(), ctx.voidPromise());
        else route(ctx, request, request.uri());
    }

    private void log(ChannelHandlerContext ctx, HttpRequest request) {
        if (client == null)
            client = ((InetSocketAddress) ctx.channel().remoteAddress()).getHostString();
        AccessLog.add(date, client, request, 200, HELLO.length);
    }

    private void route(ChannelHandlerContext ctx, HttpRequest request, String uri) {
        if (request.method() == HttpMethod.POST) posted = uri;
        else if (uri.startsWith("/api/")) ctx.write(text(Router.answer(uri)), ctx.voidPromise());
        else if (uri.startsWith("/account/")) search(ctx, request);
        else if (uri.equals("/blocking"))
            Business.LOOP.execute(() -> ctx.writeAndFlush(plaintext(), ctx.voidPromise()));
        else if (uri.equals("/stream")) stream(ctx);
        else if (uri.equals("/events/news")) follow(ctx);
        else if (uri.startsWith("/ws/")) upgrade(ctx, request);
        else if (uri.equals("/peer"))
            ctx.write(text(ctx.channel().attr(ProxyHeader.CLIENT).get()), ctx.voidPromise());
        else ctx.close();
    }

    /** A body's pieces are never copied. */
    private void receive(ChannelHandlerContext ctx, HttpContent piece) {
        ByteBuf bytes = piece.content();
        boolean last = piece instanceof LastHttpContent;
        if (posted.equals("/upload")) {
            uploaded += bytes.readableBytes();
            bytes.release();
            if (!last) return;
            ctx.write(text(Long.toString(uploaded)), ctx.voidPromise());
        } else {
            if (body == null && !last) body = ctx.alloc().compositeDirectBuffer(Integer.MAX_VALUE);
            if (body != null) bytes = body.addComponent(true, bytes);
            if (!last) return;
            var reply = posted.equals("/announce") ? announce(ctx, bytes)
                    : posted.equals("/form") ? form(bytes)
                    : response(HttpHeaderValues.APPLICATION_OCTET_STREAM, bytes);
            ctx.write(reply, ctx.voidPromise());
        }
        posted = null;
        body = null;
        uploaded = 0;
    }

    private static HttpHeaders headers(AsciiString type) {
        return HEADERS.newHeaders().add(CONTENT_TYPE, type).add(DATE, date);
    }

    private static FullHttpResponse response(AsciiString type, ByteBuf body) {
        return new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK, body,
                headers(type).addInt(CONTENT_LENGTH, body.readableBytes()),
                EmptyHttpHeaders.INSTANCE);
    }

    private static FullHttpResponse text(String text) {
        return response(HttpHeaderValues.TEXT_PLAIN, Unpooled.wrappedBuffer(text.getBytes(UTF_8)));
    }

    private static void search(ChannelHandlerContext ctx, HttpRequest request) {
        for (var cookie : ServerCookieDecoder.LAX.decodeAll(request.headers().get(COOKIE))) {
            if (!cookie.name().equals("session") || !cookie.value().equals("0123456789abcdef"))
                continue;
            var found = text(new QueryStringDecoder(request.uri()).parameters().get("q").get(0));
            found.headers().add(CONTENT_LANGUAGE, request.headers().get(ACCEPT_LANGUAGE));
            ctx.write(found, ctx.voidPromise());
            return;
        }
        ctx.close();
    }

    private static FullHttpResponse form(ByteBuf body) {
        var fields = new QueryStringDecoder(body.toString(UTF_8), false).parameters();
        body.release();
        return text(fields.get("name").get(0) + fields.get("comment").get(0));
    }

    private static void beginStream(ChannelHandlerContext ctx, AsciiString type) {
        ctx.write(new DefaultHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK,
                headers(type).add(TRANSFER_ENCODING, HttpHeaderValues.CHUNKED)), ctx.voidPromise());
    }

    private static void stream(ChannelHandlerContext ctx) {
        beginStream(ctx, HttpHeaderValues.TEXT_PLAIN);
        for (int i = 0; i < 256; i++)
            ctx.write(new DefaultHttpContent(PIECES.slice(i * 64, 64)), ctx.voidPromise());
        ctx.write(LastHttpContent.EMPTY_LAST_CONTENT, ctx.voidPromise());
    }

    /** The encoder goes, so that an event can be made into a chunk once for all subscribers. */
    private static void follow(ChannelHandlerContext ctx) {
        beginStream(ctx, HttpHeaderValues.TEXT_EVENT_STREAM);
        ctx.pipeline().remove(HttpResponseEncoder.class);
        Topics.find("news").add(ctx.channel());
    }

    private static FullHttpResponse announce(ChannelHandlerContext ctx, ByteBuf data) {
        String event = "data: " + data.toString(UTF_8) + "\n\n";
        data.release();
        String chunk = Integer.toHexString(ByteBufUtil.utf8Bytes(event)) + "\r\n" + event + "\r\n";
        Topics.publish(Topics.find("news"), ByteBufUtil.writeUtf8(ctx.alloc(), chunk));
        return plaintext();
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
        ctx.flush();
        Topics.flush();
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
        if (uri.endsWith("?text"))
            ctx.pipeline().addBefore(ctx.name(), "utf8", new Utf8FrameValidator());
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
            if (!(message instanceof BinaryWebSocketFrame || message instanceof TextWebSocketFrame))
                ReferenceCountUtil.release(message);
            else if (topic == null) ctx.write(message, ctx.voidPromise());
            else if (Peer.GATHER) gather((WebSocketFrame) message);
            else Topics.publish(topic, message);
        }

        /** Frames a short binary message once, for all subscribers. */
        private void gather(WebSocketFrame frame) {
            ByteBuf data = frame.content();
            Topics.gathered(topic).writeShort(0x8200 | data.readableBytes()).writeBytes(data);
            frame.release();
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext ctx) {
            if (topic == null) ctx.flush();
            else Topics.flush();
        }
    }
}
