// Many routes with parameters, as a tree of path segments. Netty has no router of its own.

import io.netty.handler.codec.http.QueryStringDecoder;
import java.util.*;

final class Router {
    private static final Router ROOT = new Router();
    private final Map<String, Router> literals = new HashMap<>();
    private Router parameter;
    private String route;

    static {
        for (int n = 0; n < Peer.NAMES; n++)
            add("api/resource%04d/{id}/items/{item}".formatted(n), "%04d".formatted(n));
    }

    private static void add(String pattern, String route) {
        Router node = ROOT;
        for (String segment : pattern.split("/")) {
            if (!segment.startsWith("{"))
                node = node.literals.computeIfAbsent(segment, unused -> new Router());
            else node = node.parameter != null ? node.parameter : (node.parameter = new Router());
        }
        node.route = route;
    }

    /** The route's number and then its decoded parameters. */
    static String answer(String path) {
        List<String> parameters = new ArrayList<>(2);
        Router node = ROOT;
        for (int from = 1, to; from <= path.length(); from = to + 1) {
            to = path.indexOf('/', from);
            if (to < 0) to = path.length();
            String segment = path.substring(from, to);
            Router next = node.literals.get(segment);
            if (next == null) parameters.add(QueryStringDecoder.decodeComponent(segment));
            node = next != null ? next : node.parameter;
        }
        return node.route + parameters.get(0) + parameters.get(1);
    }
}
