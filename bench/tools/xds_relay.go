// Lets upstream's Envoy take its configuration from Cilium's agent: xds-relay ENVOY-SOCKET AGENT-SOCKET.
// It removes the filters that only Cilium's own build has, and passes every message on in its order.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	_ "github.com/cilium/cilium/pkg/envoy/resource"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	ciliumType     = "type.googleapis.com/cilium."
	networkPolicy  = ciliumType + "NetworkPolicy"
	policyMethod   = "/cilium.NetworkPolicyDiscoveryService/StreamNetworkPolicies"
	markFromProxy  = 0xB00
	largestMessage = 1 << 30
)

func main() {
	os.Remove(os.Args[1])
	socket, err := net.Listen("unix", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(grpc.NewServer(grpc.MaxRecvMsgSize(largestMessage), grpc.UnknownServiceHandler(relay)).Serve(socket))
}

// relay serves one of Envoy's streams. Cilium 1.20 uses one for everything, and 1.19 one for each type of resource.
func relay(_ any, envoy grpc.ServerStream) error {
	// A connection for each stream, so that Envoy's own back-off is the only one.
	connection, err := grpc.NewClient("unix://"+os.Args[2], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	method, _ := grpc.MethodFromServerStream(envoy)
	agent, err := open(envoy.Context(), connection, method)
	if err != nil {
		return err
	}
	first := &discovery.DiscoveryRequest{}
	if err := envoy.RecvMsg(first); err != nil {
		return err
	}
	agent.ask(first)
	// Cilium's filters would ask for the policies, and the agent waits until they are acknowledged.
	forPolicies := &discovery.DiscoveryRequest{TypeUrl: networkPolicy, Node: first.Node}
	if strings.HasSuffix(method, "/StreamAggregatedResources") {
		agent.ask(forPolicies)
	} else if strings.HasSuffix(method, "/StreamListeners") {
		policies, err := open(envoy.Context(), connection, policyMethod)
		if err != nil {
			return err
		}
		policies.ask(forPolicies)
		go policies.passTo(envoy)
	}
	go func() {
		for {
			request := &discovery.DiscoveryRequest{}
			if envoy.RecvMsg(request) != nil {
				return
			}
			agent.ask(request)
		}
	}()
	return agent.passTo(envoy)
}

type agentStream struct {
	grpc.ClientStream
	turn sync.Mutex
}

func open(ctx context.Context, connection *grpc.ClientConn, method string) (*agentStream, error) {
	bothWays := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := connection.NewStream(ctx, bothWays, method, grpc.MaxCallRecvMsgSize(largestMessage))
	return &agentStream{ClientStream: stream}, err
}

func (agent *agentStream) ask(request *discovery.DiscoveryRequest) {
	agent.turn.Lock()
	defer agent.turn.Unlock()
	agent.SendMsg(request) // A failure shows in RecvMsg.
}

// passTo acknowledges the network policies, and sends all other responses on.
func (agent *agentStream) passTo(envoy grpc.ServerStream) error {
	for {
		response := &discovery.DiscoveryResponse{}
		if err := agent.RecvMsg(response); err != nil {
			return err
		}
		if response.TypeUrl == networkPolicy {
			agent.ask(&discovery.DiscoveryRequest{TypeUrl: networkPolicy, VersionInfo: response.VersionInfo, ResponseNonce: response.Nonce})
			continue
		}
		adapt(response)
		if err := envoy.SendMsg(response); err != nil {
			return err
		}
	}
}

func adapt(message proto.Message) {
	switch m := message.(type) {
	case *anypb.Any:
		if inner, err := m.UnmarshalNew(); err == nil {
			adapt(inner)
			// Envoy tells by its bytes whether a resource has changed.
			m.Value, _ = proto.MarshalOptions{Deterministic: true}.Marshal(inner)
		}
		return
	case *listener.Listener:
		if m.GetAddress().GetSocketAddress().GetAddress() == "127.0.0.1" {
			takeRedirectedConnections(m)
		}
	}
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap() && field.MapValue().Message() != nil:
			value.Map().Range(func(_ protoreflect.MapKey, each protoreflect.Value) bool {
				adapt(each.Message().Interface())
				return true
			})
		case field.IsList() && field.Message() != nil:
			adaptList(value.List())
		case !field.IsMap() && field.Message() != nil:
			adapt(value.Message().Interface())
		}
		return true
	})
}

func adaptList(list protoreflect.List) {
	kept := 0
	for i := range list.Len() {
		item := list.Get(i).Message().Interface()
		filter, isFilter := item.(interface{ GetTypedConfig() *anypb.Any })
		if isFilter && strings.HasPrefix(filter.GetTypedConfig().GetTypeUrl(), ciliumType) {
			continue
		}
		adapt(item)
		list.Set(kept, list.Get(i))
		kept++
	}
	list.Truncate(kept)
}

// Cilium's listener filter sets these two socket options, for connections that TPROXY brings.
func takeRedirectedConnections(l *listener.Listener) {
	l.Transparent = wrapperspb.Bool(true)
	l.SocketOptions = append(l.SocketOptions, &core.SocketOption{
		Level: syscall.SOL_SOCKET,
		Name:  syscall.SO_MARK,
		Value: &core.SocketOption_IntValue{IntValue: markFromProxy},
	})
}
