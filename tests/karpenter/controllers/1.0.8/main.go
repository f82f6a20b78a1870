// Karpenter 1.0.8 without a cloud, with the conversion webhooks and the migrator for all three of AWS's CRDs.
package main

import (
	"log"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awswebhooks "github.com/aws/karpenter-provider-aws/pkg/webhooks"
	"github.com/awslabs/operatorpkg/status"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers"
	migrator "sigs.k8s.io/karpenter/pkg/controllers/migration/resource"
	"sigs.k8s.io/karpenter/pkg/operator"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/webhooks"
)

// provider launches nodes as kwok does, for NodePools that refer to an EC2NodeClass.
type provider struct{ *kwok.CloudProvider }

func (provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&awsv1.EC2NodeClass{}}
}

func main() {
	ctx, karpenter := operator.NewOperator()
	api, clock := karpenter.GetClient(), karpenter.Clock

	machines, err := kwok.ConstructInstanceTypes()
	if err != nil {
		log.Fatal(err)
	}
	cloud := provider{kwok.NewCloudProvider(ctx, api, machines)}

	core := controllers.NewControllers(ctx, karpenter.Manager, clock, api, karpenter.EventRecorder, cloud)
	karpenter.WithControllers(ctx, core...)
	// The core migrates NodePools and NodeClaims, and leaves the NodeClass to the provider.
	if !options.FromContext(ctx).DisableWebhook {
		karpenter.WithControllers(ctx, migrator.NewController[*awsv1.EC2NodeClass](api))
	}
	karpenter.WithWebhooks(ctx, webhooks.NewWebhooks()...)
	karpenter.WithWebhooks(ctx, awswebhooks.NewWebhooks()...)
	karpenter.Start(ctx, cloud)
}
