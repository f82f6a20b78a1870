// Karpenter 1.8.2 or 1.14.1 without a cloud. Both know v1 alone, and have no webhook.
package main

import (
	"context"
	"log"

	"github.com/awslabs/operatorpkg/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapi "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
)

// provider launches nodes as kwok does, for NodePools that refer to an EC2NodeClass.
type provider struct{ *kwok.CloudProvider }

func (provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&EC2NodeClass{}}
}

// kwokClient reads the EC2NodeClass when kwok, before a launch, asks for a KWOKNodeClass of that name.
type kwokClient struct{ client.Client }

func (c kwokClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	wanted, isNodeClass := into.(*kwokapi.KWOKNodeClass)
	if !isNodeClass {
		return c.Client.Get(ctx, key, into, opts...)
	}
	var found EC2NodeClass
	err := c.Client.Get(ctx, key, &found, opts...)
	*wanted = found.KWOKNodeClass
	return err
}

func main() {
	ctx, karpenter := operator.NewOperator()
	api, clock, store := karpenter.GetClient(), karpenter.Clock, karpenter.InstanceTypeStore

	machines, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		log.Fatal(err)
	}
	cloud := provider{kwok.NewCloudProvider(ctx, kwokClient{api}, machines)}
	overlaid := overlay.Decorate(cloud, api, store)

	cluster, events := state.NewCluster(clock, api, overlaid), karpenter.EventRecorder
	core := controllers.NewControllers(ctx, karpenter.Manager, clock, api, events, overlaid, cloud, cluster, store)
	karpenter.WithControllers(ctx, core...)
	karpenter.Start(ctx)
}
