// Karpenter 0.37.0 without a cloud. It knows v1beta1 alone, and AWS's chart runs it without webhooks.
package main

import (
	"log"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/apis/v1beta1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// provider launches nodes as kwok does, for NodePools that refer to an EC2NodeClass.
type provider struct{ *kwok.CloudProvider }

func (provider) GetSupportedNodeClasses() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{{Group: "karpenter.k8s.aws", Version: "v1beta1", Kind: "EC2NodeClass"}}
}

// This release of kwok loses each offering's zone and capacity type, and labels nodes with random numbers instead.
// Later releases would take those nodes for drifted, so each machine keeps its first offering, properly described.
func describeFirstOffering(machine *cloudprovider.InstanceType) {
	labels := map[string]string{corev1.LabelTopologyZone: "test-zone-a", v1beta1.CapacityTypeLabelKey: "spot"}
	machine.Offerings = machine.Offerings[:1]
	machine.Offerings[0].Requirements = scheduling.NewLabelRequirements(labels)
	maps.Copy(machine.Requirements, machine.Offerings[0].Requirements)
}

func main() {
	ctx, karpenter := operator.NewOperator()
	api, clock := karpenter.GetClient(), karpenter.Clock

	machines, err := kwok.ConstructInstanceTypes()
	if err != nil {
		log.Fatal(err)
	}
	for _, machine := range machines {
		describeFirstOffering(machine)
	}
	cloud := provider{kwok.NewCloudProvider(ctx, api, machines)}

	core := controllers.NewControllers(clock, api, state.NewCluster(clock, api, cloud), karpenter.EventRecorder, cloud)
	karpenter.WithControllers(ctx, core...)
	karpenter.Start(ctx)
}
