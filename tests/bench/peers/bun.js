// The Bun peer: the WebSocket routes of demo.so. Usage: bun bun.js PORT
const TOPIC_PATH = "/ws/topic/";

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: Number(Bun.argv[2]),
  fetch(request) {
    const path = new URL(request.url).pathname;
    const topic = path.startsWith(TOPIC_PATH) ? path.slice(TOPIC_PATH.length) : null;
    if (!server.upgrade(request, { data: topic })) return new Response(null, { status: 404 });
  },
  websocket: {
    sendPings: false,
    open(socket) {
      if (socket.data) socket.subscribe(socket.data);
    },
    message(socket, message) {
      if (socket.data) server.publish(socket.data, message);
      else socket.send(message);
    },
  },
});
