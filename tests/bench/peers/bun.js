// The Bun peer: routes of demo.so and bench.so. Usage: bun bun.js PORT NAMES [CERTIFICATE KEY]
const TOPIC_PATH = "/ws/topic/";
const [port, names, certificate, key] = Bun.argv.slice(2);
const TEXT = { headers: { "Content-Type": "text/plain" } };
const BYTES = { headers: { "Content-Type": "application/octet-stream" } };

const routes = { "/": async (request) => new Response(await request.arrayBuffer(), BYTES) };
for (let n = 0; n < Number(names); n++) {
  const number = String(n).padStart(4, "0");
  routes[`/api/resource${number}/:id/items/:item`] = {
    GET: ({ params }) => new Response(number + params.id + params.item, TEXT),
  };
}

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: Number(port),
  tls: certificate && { cert: Bun.file(certificate), key: Bun.file(key) },
  idleTimeout: 0,
  routes,
  fetch(request) {
    const path = new URL(request.url).pathname;
    const topic = path.startsWith(TOPIC_PATH) ? path.slice(TOPIC_PATH.length) : null;
    if (!server.upgrade(request, { data: topic })) return new Response(null, { status: 404 });
  },
  websocket: {
    sendPings: false,
    backpressureLimit: 64 << 20,
    open(socket) {
      if (socket.data) socket.subscribe(socket.data);
    },
    message(socket, message) {
      if (socket.data) server.publish(socket.data, message);
      else socket.send(message);
    },
  },
});
