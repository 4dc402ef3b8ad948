// cert-manager's controllers, webhook, CA injector, HTTP-01 solver and startup check as one program. Upstream's own
// commands are separate modules that cannot be built outside its repository. There is no leader election, and unknown
// flags are ignored.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/cert-manager/cert-manager/internal/webhook"
	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	"github.com/cert-manager/cert-manager/pkg/issuer/acme/http/solver"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	webhookoptions "github.com/cert-manager/cert-manager/pkg/webhook/options"
)

const workers = 5

// settings is the part of a ControllerConfiguration that the bench honours.
type settings struct {
	ClusterResourceNamespace  string `json:"clusterResourceNamespace"`
	EnableCertificateOwnerRef bool   `json:"enableCertificateOwnerRef"`
	EnableGatewayAPI          bool   `json:"enableGatewayAPI"`
	GatewayAPI                struct {
		Enabled bool `json:"enabled"`
	} `json:"gatewayAPI"`
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctrl.SetLogger(klog.Background())
	pflag.CommandLine.ParseErrorsWhitelist.UnknownFlags = true
	commands := map[string]func(){
		"controller":      control,
		"webhook":         admit,
		"cainjector":      inject,
		"acmesolver":      solve,
		"startupapicheck": awaitWebhook,
	}
	commands[os.Args[1]]()
}

// awaitWebhook ends once the API server gets an answer from the webhook, which refuses the malformed request.
func awaitWebhook() {
	api := must(client.New(ctrl.GetConfigOrDie(), client.Options{}))
	for {
		request := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "cert-manager.io/v1",
			"kind":       "CertificateRequest",
			"metadata":   map[string]any{"name": "check", "namespace": os.Getenv("POD_NAMESPACE")},
			"spec":       map[string]any{"request": "eA==", "issuerRef": map[string]any{"name": "check"}},
		}}
		err := api.Create(context.Background(), request, client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), "denied the request") {
			return
		}
		log.Print("the webhook does not answer yet: ", err)
		time.Sleep(time.Second / 2)
	}
}

func admit() {
	configuration := must(webhookoptions.NewWebhookConfiguration())
	webhookoptions.AddConfigFlags(pflag.CommandLine, configuration)
	pflag.Parse()
	configuration.KubeConfig = os.Getenv("KUBECONFIG")
	check(must(webhook.NewCertManagerWebhookServer(klog.Background(), *configuration)).Run(context.Background()))
}

func inject() {
	ctx := context.Background()
	config := ctrl.GetConfigOrDie()
	config.UserAgent = "cert-manager-cainjector" // Its field manager is named after this.
	manager := must(ctrl.NewManager(config, ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		// A cache could still lack the Secret when its event arrives, and there is no second try.
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
	}))
	webhooks := map[string]bool{
		cainjector.MutatingWebhookConfigurationName:   true,
		cainjector.ValidatingWebhookConfigurationName: true,
	}
	check(cainjector.RegisterAllInjectors(ctx, manager, cainjector.SetupOptions{EnabledReconcilersFor: webhooks}))
	check(manager.Start(ctx))
}

func solve() {
	server := &solver.HTTP01Solver{}
	pflag.IntVar(&server.ListenPort, "listen-port", 8089, "")
	pflag.StringVar(&server.Domain, "domain", "", "")
	pflag.StringVar(&server.Token, "token", "", "")
	pflag.StringVar(&server.Key, "key", "", "")
	pflag.Parse()
	check(server.Listen(klog.Background()))
}

func readSettings() settings {
	var s settings
	file := pflag.String("config", "", "")
	pflag.StringVar(&s.ClusterResourceNamespace, "cluster-resource-namespace", "kube-system", "")
	pflag.BoolVar(&s.EnableCertificateOwnerRef, "enable-certificate-owner-ref", false, "")
	pflag.BoolVar(&s.EnableGatewayAPI, "enable-gateway-api", false, "")
	pflag.Parse()
	if *file != "" {
		check(yaml.Unmarshal(must(os.ReadFile(*file)), &s))
		pflag.Parse() // Flags win over the file.
	}
	return s
}

func control() {
	s := readSettings()
	// The chart's liveness probe asks here.
	go http.ListenAndServe(":9403", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	ctx := context.Background()
	options := controller.ContextOptions{Kubeconfig: os.Getenv("KUBECONFIG")}
	options.ClusterResourceNamespace = s.ClusterResourceNamespace
	options.EnableOwnerRef = s.EnableCertificateOwnerRef
	options.EnableGatewayAPI = s.EnableGatewayAPI || s.GatewayAPI.Enabled
	options.HTTP01SolverImage = "quay.io/jetstack/cert-manager-acmesolver:bench"
	options.HTTP01SolverNameservers = []string{os.Getenv("BENCH_NAMESERVER")}
	options.DNS01Nameservers = options.HTTP01SolverNameservers
	options.DNS01CheckRetryPeriod = 2 * time.Second // Paces HTTP-01's self check too; upstream waits 10 s.
	options.MaxConcurrentChallenges = 60
	options.CertificateRequestMinimumBackoffDuration = time.Hour
	options.CertificateRequestMaximumBackoffDuration = 32 * time.Hour

	factory := must(controller.NewContextFactory(ctx, options))
	shared := must(factory.Build())
	for _, construct := range controller.Known() {
		running := must(construct(factory))
		go func() { check(running.Run(workers, ctx)) }()
	}
	shared.Metrics.SetupCertificateCollector(shared.SharedInformerFactory.Certmanager().V1().Certificates().Lister())
	// Pods of the rootless bench share one network, so a controller that is ending may still hold the port.
	if listener, err := net.Listen("tcp", ":9402"); err == nil {
		go shared.Metrics.NewServer(listener).Serve(listener)
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	if options.EnableGatewayAPI {
		shared.GWShared.Start(ctx.Done())
	}
	select {}
}
