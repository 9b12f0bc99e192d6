// Topics as ChannelGroups, flushed once after a read however many messages it published.

import io.netty.buffer.*;
import io.netty.channel.group.*;
import java.util.*;

final class Topics {
    private static final Map<String, ChannelGroup> GROUPS = new HashMap<>();
    private static final List<ChannelGroup> UNFLUSHED = new ArrayList<>();
    private static ChannelGroup gatheredFor;
    private static ByteBuf gathered;

    static ChannelGroup find(String name) {
        return GROUPS.computeIfAbsent(name, unused -> new DefaultChannelGroup(Peer.IO));
    }

    static void publish(ChannelGroup topic, Object message) {
        topic.write(message, ChannelMatchers.all(), true);
        if (!UNFLUSHED.contains(topic)) UNFLUSHED.add(topic);
    }

    /** A buffer for a run of messages on one topic, which is then published as one. */
    static ByteBuf gathered(ChannelGroup topic) {
        if (topic == gatheredFor) return gathered;
        publishGathered();
        gatheredFor = topic;
        return gathered = PooledByteBufAllocator.DEFAULT.ioBuffer(8192);
    }

    private static void publishGathered() {
        if (gatheredFor != null) publish(gatheredFor, gathered);
        gatheredFor = null;
    }

    static void flush() {
        if (Peer.GATHER) publishGathered();
        while (!UNFLUSHED.isEmpty()) UNFLUSHED.removeLast().flush();
    }
}
