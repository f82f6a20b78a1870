package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	kwokapi "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
)

// EC2NodeClass is what Karpenter's core reads of any NodeClass: its metadata and its conditions.
// kwok's type has both, which saves a dependency on AWS's provider and its SDK.
type EC2NodeClass struct {
	kwokapi.KWOKNodeClass `json:",inline"`
}

type EC2NodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []EC2NodeClass `json:"items"`
}

func (class *EC2NodeClass) DeepCopyObject() runtime.Object {
	return &EC2NodeClass{*class.DeepCopy()}
}

func (list *EC2NodeClassList) DeepCopyObject() runtime.Object {
	copied := &EC2NodeClassList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for _, class := range list.Items {
		copied.Items = append(copied.Items, EC2NodeClass{*class.DeepCopy()})
	}
	return copied
}

func init() {
	version := schema.GroupVersion{Group: "karpenter.k8s.aws", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &EC2NodeClass{}, &EC2NodeClassList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
}
