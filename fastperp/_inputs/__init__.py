"""The input boundary: conversion and validation of every argument."""
