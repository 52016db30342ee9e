import com.google.gson.Gson;
import com.google.gson.JsonParser;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.UUID;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Asks Turnwire one question and prints the reply:
 *
 * <pre>mvn -q compile exec:java -Dexec.args="When is the central branch open?"</pre>
 *
 * The records are described in schemas/request.schema.json and schemas/event.schema.json.
 */
public class Ask {
  public static void main(String[] words) throws Exception {
    var conversationId = UUID.randomUUID().toString();
    var requestId = UUID.randomUUID().toString();
    var request = new Gson().toJson(Map.of(
        "conversation_id", conversationId,
        "request_id", requestId,
        "content", String.join(" ", words)));

    var reading = connection();
    // The default would also deliver events that a crashed generator never committed.
    reading.put("isolation.level", "read_committed");

    try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(connection(), new StringSerializer(), new StringSerializer())) {
      var partitions = consumer.partitionsFor(topic("events")).stream()
          .map(each -> new TopicPartition(each.topic(), each.partition()))
          .toList();
      consumer.assign(partitions);
      // Fix where to read from before sending, or a quick reply could be missed.
      consumer.endOffsets(partitions).forEach(consumer::seek);

      producer.send(new ProducerRecord<>(topic("requests"), conversationId, request)).get();
      System.out.println(awaitReply(consumer, conversationId, requestId));
    }
  }

  static String awaitReply(KafkaConsumer<String, String> consumer, String conversationId, String requestId) {
    var deadline = Instant.now().plus(Duration.ofMinutes(5));
    while (Instant.now().isBefore(deadline)) {
      for (var record : consumer.poll(Duration.ofSeconds(1))) {
        if (!conversationId.equals(record.key())) continue;
        var event = JsonParser.parseString(record.value()).getAsJsonObject();
        var id = event.get("request_id");
        if (id.isJsonNull() || !id.getAsString().equals(requestId)) continue;
        switch (event.get("type").getAsString()) {
          case "turn.completed":
            return event.get("content").getAsString();
          case "turn.failed":
            throw new IllegalStateException("The turn failed: " + event.get("error"));
          case "turn.cancelled":
            throw new IllegalStateException("The turn was stopped: " + event.get("reason"));
        }
      }
    }
    throw new IllegalStateException("There was no reply in five minutes.");
  }

  static Properties connection() {
    var properties = new Properties();
    properties.put("bootstrap.servers", env("KAFKA_BOOTSTRAP"));
    properties.put("security.protocol", "SASL_PLAINTEXT");
    properties.put("sasl.mechanism", "SCRAM-SHA-256");
    properties.put("sasl.jaas.config",
        "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s\";"
            .formatted(env("KAFKA_USERNAME"), env("KAFKA_PASSWORD")));
    return properties;
  }

  static String topic(String kind) {
    return env("NAMESPACE") + "." + kind + "." + env("CLIENT");
  }

  static String env(String name) {
    return Objects.requireNonNull(
        System.getenv("TURNWIRE_" + name), "Set TURNWIRE_" + name + ", as in a client's credentials file.");
  }
}
