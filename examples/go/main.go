// Asks Turnwire one question and prints the reply:
//
//	go run . "When is the central branch open?"
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// See schemas/request.schema.json.
type request struct {
	ConversationID string `json:"conversation_id"`
	RequestID      string `json:"request_id"`
	Content        string `json:"content"`
}

// See schemas/event.schema.json.
type event struct {
	Type      string                   `json:"type"`
	RequestID string                   `json:"request_id"`
	Content   string                   `json:"content"`
	Reason    string                   `json:"reason"`
	Error     struct{ Message string } `json:"error"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("Give the question as one argument.")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	reply, err := ask(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply)
}

func ask(ctx context.Context, question string) (string, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(env("KAFKA_BOOTSTRAP"), ",")...),
		kgo.SASL(scram.Auth{User: env("KAFKA_USERNAME"), Pass: env("KAFKA_PASSWORD")}.AsSha256Mechanism()),
		// The default would also deliver events that a crashed generator never committed.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	if err != nil {
		return "", err
	}
	defer client.Close()

	// Fix where to read from before sending, or a quick reply could be missed.
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topic("events"))
	if err != nil {
		return "", err
	}
	if err := ends.Error(); err != nil {
		return "", err
	}
	client.AddConsumePartitions(ends.KOffsets())

	sent := request{ConversationID: rand.Text(), RequestID: rand.Text(), Content: question}
	value, _ := json.Marshal(sent)
	record := &kgo.Record{Topic: topic("requests"), Key: []byte(sent.ConversationID), Value: value}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return "", err
	}
	return awaitReply(ctx, client, sent.RequestID)
}

func awaitReply(ctx context.Context, client *kgo.Client, requestID string) (string, error) {
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return "", err
		}
		for _, record := range fetches.Records() {
			var e event
			if json.Unmarshal(record.Value, &e) != nil || e.RequestID != requestID {
				continue
			}
			switch e.Type {
			case "turn.completed":
				return e.Content, nil
			case "turn.failed":
				return "", fmt.Errorf("the turn failed: %s", e.Error.Message)
			case "turn.cancelled":
				return "", fmt.Errorf("the turn was stopped: %s", e.Reason)
			}
		}
	}
}

func topic(kind string) string { return env("NAMESPACE") + "." + kind + "." + env("CLIENT") }

func env(name string) string {
	value := os.Getenv("TURNWIRE_" + name)
	if value == "" {
		log.Fatalf("Set TURNWIRE_%s, as in a client's credentials file.", name)
	}
	return value
}
