// Topics as ChannelGroups, flushed once after a read however many messages it published.

import io.netty.channel.group.*;
import java.util.*;

final class Topics {
    private static final Map<String, ChannelGroup> GROUPS = new HashMap<>();
    private static final List<ChannelGroup> UNFLUSHED = new ArrayList<>();

    static ChannelGroup find(String name) {
        return GROUPS.computeIfAbsent(name, unused -> new DefaultChannelGroup(Peer.IO));
    }

    static void publish(ChannelGroup topic, Object message) {
        topic.write(message, ChannelMatchers.all(), true);
        if (!UNFLUSHED.contains(topic)) UNFLUSHED.add(topic);
    }

    static void flush() {
        while (!UNFLUSHED.isEmpty()) UNFLUSHED.removeLast().flush();
    }
}
